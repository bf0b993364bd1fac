- pass: speculation.inline-only-runnable-branch
- pass: speculation.select-between-branches
- pass: loops.unroll-loop
- pass: loops.unroll-scan
# For a Loop that has to stay, which only Relay runs.
- pass: loops.complete-loop-operands
- pass: loops.restate-loop-shapes
