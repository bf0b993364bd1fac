ops:
  QuantizeLinear:
    dtypes: float32
    attrs: axis saturate output_dtype
    dynamic: static(y_scale)
    needs:
      the importer divides in the type of the scale: dtype(y_scale) == 'float32'
      the importer needs a scale and a zero point that are scalars or vectors of one shape: >-
        rank(y_scale) <= 1 and (y_zero_point is None or shape(y_zero_point) == shape(y_scale))
      the importer needs an axis that the input has: >-
        rank(x) > 0 and (-rank(x) <= axis < rank(x) or axis == 1)
      the importer needs the size of the quantised axis: size(y_scale) == 1 or static(x, axis)
  DequantizeLinear:
    dtypes: int8 uint8 int16 uint16 int32
    attrs: axis output_dtype
    dynamic: static(x_scale)
    needs:
      the importer saturates a float16 result: dtype(y) == 'float32'
      the importer needs a scale and a zero point that are scalars or vectors of one shape: >-
        rank(x_scale) <= 1 and (x_zero_point is None or shape(x_zero_point) == shape(x_scale))
      the importer needs an axis that the input has: >-
        rank(x) > 0 and (-rank(x) <= axis < rank(x) or axis == 1)
      the importer needs the size of the quantised axis: size(x_scale) == 1 or static(x, axis)
  MatMulInteger:
    dynamic: aligned(shape(A)[:-2], shape(B)[:-2]) and static(a_zero_point) and static(b_zero_point)
    needs:
      the importer adds an axis to a vector that has a zero point of rank 1: >-
        all(z is None or rank(z) == 0 or rank(m) > 1 for m, z in [[A, a_zero_point], [B, b_zero_point]])
