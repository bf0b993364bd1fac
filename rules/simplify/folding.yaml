# Normal form: nothing is computed twice, and nothing at run time that is known beforehand.
- pass: folding.fold-shapes
- pass: folding.fold-constants
- pass: duplicates.merge-duplicate-nodes
