ops:
  QuantizeLinear:
    dtypes: float32
    attrs: axis saturate output_dtype
    dynamic: static(y_scale)
  DequantizeLinear:
    dtypes: int8 uint8 int16 uint16 int32
    attrs: axis output_dtype
    dynamic: static(x_scale)
  MatMulInteger:
    dynamic: aligned(shape(A)[:-2], shape(B)[:-2]) and static(a_zero_point) and static(b_zero_point)

defects:
  quantize-scale-type:
    ops: QuantizeLinear
    reason: the importer divides in the type of the scale
    unless: dtype(y_scale) == 'float32'
    example: >-
      opset 23 (float[4096] x) => (y) <float16 scale = {8479}> { y = QuantizeLinear(x, scale) }
  quantize-operand-shapes:
    ops: QuantizeLinear
    reason: the importer needs a scale and a zero point that are scalars or vectors of one shape
    unless: rank(y_scale) <= 1 and (y_zero_point is None or shape(y_zero_point) == shape(y_scale))
    releases: none
    example: >-
      (float[2,2] x) => (y) <float[1] scale = {0.1}, uint8 zero = {9}, float[1,1] wide = {0.1}> {
      y = QuantizeLinear(x, wide, zero) }
  quantize-absent-axis:
    ops: QuantizeLinear
    reason: the importer needs an axis that the input has
    unless: rank(x) > 0 and (-rank(x) <= axis < rank(x) or axis == 1)
    example: >-
      (float[4] x) => (y) <float scale = {0.013}, uint8 zero = {9}> {
      y = QuantizeLinear<axis = 3>(x, scale, zero) }
  quantize-dynamic-axis:
    ops: QuantizeLinear
    reason: the importer needs the size of the quantised axis
    unless: size(y_scale) == 1 or static(x, axis)
    example: (float[2,n] x, float[3] scale) => (y) { y = QuantizeLinear(x, scale) }
  dequantize-to-half:
    ops: DequantizeLinear
    reason: the importer saturates a float16 result
    unless: dtype(y) == 'float32'
    example: >-
      opset 19 (int8[4] x) => (y) <float16 scale = {31000}> { y = DequantizeLinear(x, scale) }
  dequantize-operand-shapes:
    ops: DequantizeLinear
    reason: the importer needs a scale and a zero point that are scalars or vectors of one shape
    unless: rank(x_scale) <= 1 and (x_zero_point is None or shape(x_zero_point) == shape(x_scale))
    releases: none
    example: >-
      (uint8[2,2] x) => (y) <float[1,1] scale = {0.1}, uint8 zero = {9}> {
      y = DequantizeLinear(x, scale, zero) }
  dequantize-absent-axis:
    ops: DequantizeLinear
    reason: the importer needs an axis that the input has
    unless: rank(x) > 0 and (-rank(x) <= axis < rank(x) or axis == 1)
    example: >-
      (uint8[4] x) => (y) <float scale = {0.1}, uint8 zero = {9}> {
      y = DequantizeLinear<axis = 3>(x, scale, zero) }
  dequantize-dynamic-axis:
    ops: DequantizeLinear
    reason: the importer needs the size of the quantised axis
    unless: size(x_scale) == 1 or static(x, axis)
    example: (uint8[2,n] x, float[3] scale) => (y) { y = DequantizeLinear(x, scale) }
  matmul-integer-vector:
    ops: MatMulInteger
    reason: the importer adds an axis to a vector that has a zero point of rank 1
    unless: >-
      all(z is None or rank(z) == 0 or rank(m) > 1 for m, z in [[A, a_zero_point], [B, b_zero_point]])
    example: (uint8[3] a, uint8[3,2] b, uint8[1] zero) => (y) { y = MatMulInteger(a, b, zero) }
