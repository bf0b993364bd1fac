# Dynamic dims, said in the ways that the importers can follow.
- pass: empties.replace-empty-result
- pass: shapes.restate-dims
- pass: shapes.make-tensor-of-shape
- pass: shapes.spell-out-reshape
- pass: broadcasting.expand-to-full-shape
- pass: shapes.read-shape-from-data
- pass: broadcasting.align-broadcast
- pass: fusion_barriers.end-fused-group
- pass: broadcasting.align-concat
