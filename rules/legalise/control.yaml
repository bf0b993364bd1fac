- pass: control.speculation.inline-only-runnable-branch
- pass: control.loops.unroll-loop
- pass: control.loops.unroll-scan
- pass: control.kept_control.anchor-captured-inputs
- pass: control.speculation.select-between-branches
# For a Loop that has to stay, which only Relay runs.
- pass: control.kept_control.complete-loop-operands
- pass: control.kept_control.fence-scan-rows
- pass: control.kept_control.fence-loop-results
# For a build target, which runs any Loop.
- pass: control.built_loops.unroll-short-loop
- pass: control.built_loops.scan-by-loop
- pass: control.built_loops.mark-changing-dims
