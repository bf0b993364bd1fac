version: 1
doc: >
  `compile` adds it for the fast pipeline. What our kernels do in one go becomes one op, where the
  target keeps that op whole.
rules:
  - include: ../select/
  - order: look-up-one-hot-rows > select-integer-matmul select-block-product
  - order: >
      select-block-product select-block-gather select-integer-convolution
      select-integer-transposed-convolution > compute-float16-in-float32 > repeat-pixels-channels-last
