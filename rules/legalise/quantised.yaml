# Weights keep their storage: they are widened by a Cast in the graph, which is never folded.
- pass: quantised.quantisation.spell-out-zero-point
- pass: quantised.quantisation.lower-quantize
- pass: quantised.quantisation.lower-dequantize

- name: lower-dynamic-quantize
  doc: On an input of zeros both importers take 0 for the scale, not 1, and divide by it.
  stage: legalise
  match: DynamicQuantizeLinear(x)
  replace: |
    least = ReduceMin(x, keepdims=0)
    below = Relu(-least)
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
