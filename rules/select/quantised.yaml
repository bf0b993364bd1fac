# Normal form: a product with a quantised weight is one op, whose attributes give the format.
- pass: select.block_products.select-block-product
