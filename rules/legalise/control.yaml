- pass: control.speculation.inline-only-runnable-branch
- pass: control.loops.unroll-loop
- pass: control.loops.unroll-scan
- pass: control.kept_control.anchor-captured-inputs
- pass: control.speculation.select-between-branches
# For a Loop that has to stay, which only Relay runs.
- pass: control.kept_control.complete-loop-operands
- pass: control.kept_control.fence-scan-rows
- pass: control.kept_control.fence-loop-results
