# Normal form: a shape operand is a constant, or else comes from Shape by Gather, arithmetic,
# Unsqueeze and Concat alone.
- pass: dynamic.shapes.reshape-by-constant
- pass: dynamic.shapes.rebuild-shape-operand
- pass: dynamic.broadcasting.drop-expand
