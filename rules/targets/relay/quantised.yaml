# The products of integers are missing: hhb-tvm computes them in floats, and returns floats.
ops:
  QuantizeLinear:
    dtypes: float32
    attrs: axis saturate output_dtype
    dynamic: static(y_scale) and (rank(y_scale) == 0 or static(x, axis))
    needs:
      the importer needs a zero point of the shape of the scale: >-
        y_zero_point is not None and shape(y_zero_point) == shape(y_scale)
      the importer needs a float32 scale, as a scalar or along an axis: >-
        dtype(y_scale) == 'float32' and (rank(y_scale) == 0 or rank(y_scale) == 1 and size(y_scale) != 1)
      the importer needs an axis that the input has: >-
        rank(x) > 0 and (-rank(x) <= axis < rank(x) or axis == 1)
      # With a calibrated scale, a tie is as rare as a difference in the rounding of the input.
      the importer rounds ties away from zero, and a scale that is a round number makes them common: >-
        const(y_scale) and size(y_scale) <= 8192 and all(
          0 < s < 100 and min(abs(s * k - int(s * k + 0.5)) / (s * k) for k in [10000, 65536]) > 1e-7
          for s in flat(y_scale))
  DequantizeLinear:
    dtypes: int8 uint8 int16 uint16 int32
    attrs: axis output_dtype
    dynamic: static(x_scale) and (rank(x_scale) == 0 or static(x, axis))
    needs:
      the importer always gives float32: dtype(y) == 'float32'
      the importer needs a zero point of the shape of the scale: >-
        x_zero_point is not None and shape(x_zero_point) == shape(x_scale)
      the importer needs a float32 scale, as a scalar or along an axis: >-
        dtype(x_scale) == 'float32' and (rank(x_scale) == 0 or rank(x_scale) == 1 and size(x_scale) != 1)
      the importer needs an axis that the input has: >-
        rank(x) > 0 and (-rank(x) <= axis < rank(x) or axis == 1)
