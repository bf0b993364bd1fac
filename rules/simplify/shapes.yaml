# Normal form: a shape operand is a constant, or else comes from Shape by Gather, arithmetic,
# Unsqueeze and Concat alone.
- pass: shapes.reshape-by-constant
- pass: shapes.rebuild-shape-operand
- pass: broadcasting.drop-expand
