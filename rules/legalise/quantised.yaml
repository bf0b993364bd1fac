# Weights keep their storage: they are widened by a Cast in the graph, which is never folded.
- name: spell-out-zero-point
  doc: Give the op its zero point, which Relay cannot do without, and a single scale as a scalar.
  stage: legalise
  only_if_fit: true
  match: y := QuantizeLinear|DequantizeLinear(x, scale, optional(zero), block_size=optional(0, 0), **_)
  let: |
    quantises = producer(y) == 'QuantizeLinear'
    levels, each = y if quantises else x, [] if shape(scale) == [1] else shape(scale)
  when:
    - is_int(levels) and bits(levels) >= 8 and static(scale) and static(zero)
    - zero is None or not shape(zero) == shape(scale) == each
  replace: |
    operands = [x, reshape(scale, each), reshape(zero, each) if zero else constant(each, 0, levels)]
    remake(y, *operands, output_dtype=None) if quantises else remake(y, *operands)
  exactness: exact
  examples:
    fires:
      - '(float[2,3] x) => (y) <float s = {0.0123456}> { y = QuantizeLinear(x, s) }'
      - '(int8[2,3] x) => (y) <float[3] s = {1, 2, 3}> { y = DequantizeLinear(x, s) }'

- pass: quantised.quantisation.lower-quantize
- pass: quantised.quantisation.lower-dequantize

- name: lower-dynamic-quantize
  doc: On an input of zeros both importers take 0 for the scale, not 1, and divide by it.
  stage: legalise
  match: DynamicQuantizeLinear(x)
  replace: |
    below = Relu(ReduceMax(-x, keepdims=0))
    span = Relu(ReduceMax(x, keepdims=0)) + below
    scale = Where(Equal(span, 0), 1, span / 255)
    zero_point = cast(Round(below / scale), 'uint8')
    [QuantizeLinear(x, scale, zero_point), scale, zero_point]
  exactness: exact
  examples:
    fires: ['(float[n,3] x) => (y, s, z) { y, s, z = DynamicQuantizeLinear(x) }']

- pass: quantised.integer_products.lower-matmul-integer
- pass: quantised.integer_products.lower-qlinear-matmul
- pass: quantised.integer_products.lower-qlinear-conv
- pass: quantised.integer_products.lower-conv-integer
- pass: quantised.gguf.lower-dequantize-packed

- order: spell-out-zero-point > lower-quantize lower-dequantize
