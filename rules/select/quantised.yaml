# Normal form: activations are unsigned bytes wherever the model quantises them. A product of two
# quantised tensors is one of integers, whose sums are scaled once. One of floats and a quantised
# weight is one op, whose attributes give the format.
- pass: select.integer_products.select-integer-convolution
- pass: select.integer_products.select-qlinear-convolution
- pass: select.integer_products.select-integer-transposed-convolution
- pass: select.integer_products.select-integer-matmul
- pass: select.block_products.select-block-product
- pass: select.block_products.select-block-gather
- pass: select.block_products.store-table-as-bytes
- pass: select.quantisers.unwrap-qlinear-op
- pass: select.quantisers.unwrap-qlinear-matmul
- pass: select.quantisers.quantise-to-unsigned
- pass: select.quantisers.dequantise-from-unsigned
- pass: select.quantisers.remove-requantising
- pass: select.quantisers.quantise-before-moving
- pass: select.tables.select-byte-table
- pass: select.quantisers.fold-quantiser-scale

- order: select-integer-matmul > select-block-product
- order: >
    quantise-to-unsigned > remove-requantising > quantise-before-moving > select-byte-table
    > fold-quantiser-scale
