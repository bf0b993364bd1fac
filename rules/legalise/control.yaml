- pass: speculation.inline-only-runnable-branch
- pass: loops.unroll-loop
- pass: loops.unroll-scan
- pass: kept_control.anchor-captured-inputs
- pass: speculation.select-between-branches
# For a Loop that has to stay, which only Relay runs.
- pass: kept_control.complete-loop-operands
- pass: kept_control.fence-loop-results
