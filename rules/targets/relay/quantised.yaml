# The products of integers are missing: hhb-tvm computes them in floats, and returns floats.
ops:
  QuantizeLinear:
    dtypes: float32
    attrs: axis saturate output_dtype
    dynamic: static(y_scale) and (rank(y_scale) == 0 or static(x, axis))
  DequantizeLinear:
    dtypes: int8 uint8 int16 uint16 int32
    attrs: axis output_dtype
    dynamic: static(x_scale) and (rank(x_scale) == 0 or static(x, axis))

defects:
  quantize-zero-point:
    ops: QuantizeLinear
    reason: the importer needs a zero point of the shape of the scale
    unless: y_zero_point is not None and shape(y_zero_point) == shape(y_scale)
    example: (float[4] x) => (y) <float scale = {0.013}> { y = QuantizeLinear(x, scale) }
  quantize-scale-type:
    ops: QuantizeLinear
    reason: the importer needs a float32 scale, as a scalar or along an axis
    unless: >-
      dtype(y_scale) == 'float32' and (rank(y_scale) == 0 or rank(y_scale) == 1 and size(y_scale) != 1)
    example: >-
      (float[2,2] x) => (y) <float[1] scale = {0.013}, uint8[1] zero = {9}> {
      y = QuantizeLinear(x, scale, zero) }
  quantize-absent-axis:
    ops: QuantizeLinear
    reason: the importer needs an axis that the input has
    unless: rank(x) > 0 and (-rank(x) <= axis < rank(x) or axis == 1)
    example: >-
      (float[4,2] x) => (y) <float scale = {0.013}, uint8 zero = {9}> { y = QuantizeLinear<axis = 3>(x,
      scale, zero) }
  dequantize-to-half:
    ops: DequantizeLinear
    reason: the importer always gives float32
    unless: dtype(y) == 'float32'
    example: >-
      opset 19 (int8[4] x) => (y) <float16 scale = {31000}> { y = DequantizeLinear(x, scale) }
  dequantize-zero-point:
    ops: DequantizeLinear
    reason: the importer needs a zero point of the shape of the scale
    unless: x_zero_point is not None and shape(x_zero_point) == shape(x_scale)
    example: (uint8[4] x) => (y) <float scale = {0.1}> { y = DequantizeLinear(x, scale) }
  dequantize-scale-type:
    ops: DequantizeLinear
    reason: the importer needs a float32 scale, as a scalar or along an axis
    unless: >-
      dtype(x_scale) == 'float32' and (rank(x_scale) == 0 or rank(x_scale) == 1 and size(x_scale) != 1)
    releases: none
    example: >-
      (uint8[2,2] x) => (y) <float[1] scale = {0.1}, uint8[1] zero = {9}> {
      y = DequantizeLinear(x, scale, zero) }
  dequantize-absent-axis:
    ops: DequantizeLinear
    reason: the importer needs an axis that the input has
    unless: rank(x) > 0 and (-rank(x) <= axis < rank(x) or axis == 1)
    releases: none
    example: >-
      (uint8[4] x) => (y) <float scale = {0.1}, uint8 zero = {9}> {
      y = DequantizeLinear<axis = 3>(x, scale, zero) }
