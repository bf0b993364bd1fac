# Dynamic dims, said in the ways that the importers can follow.
- pass: general.empties.replace-empty-result
- pass: dynamic.shapes.restate-dims
- pass: dynamic.shapes.make-tensor-of-shape
- pass: dynamic.shapes.spell-out-reshape
- pass: dynamic.broadcasting.expand-to-full-shape
- pass: dynamic.shapes.read-shape-from-data
- pass: dynamic.broadcasting.align-broadcast
- pass: dynamic.fusion_barriers.end-fused-group
- pass: dynamic.broadcasting.align-concat
