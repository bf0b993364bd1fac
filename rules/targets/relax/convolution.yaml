ops:
  Conv ConvTranspose MaxPool AveragePool LpPool:
    attrs: auto_pad dilations kernel_shape pads strides
    dynamic: true
    needs:
      the importer takes one to three spatial axes: 3 <= rank(x) <= 5
      the importer miscalculates SAME padding: auto_pad in ['NOTSET', 'VALID']
  Conv ConvTranspose:
    attrs: group
    dynamic: static(x, 1) and static(W) and static(B)
  ConvTranspose:
    attrs: output_padding
    needs:
      TVM needs output_padding to be less than the stride: >-
        all(extra < step for extra, step in zip(output_padding or [], window(y, 'stride')))
  MaxPool AveragePool LpPool:
    attrs: ceil_mode
    needs:
      TVM miscounts the windows of ceil_mode on a dynamic dim: >-
        not ceil_mode or static(x, *range(2, rank(x)))
  MaxPool:
    attrs: storage_order
  AveragePool:
    attrs: count_include_pad
    needs:
      TVM miscounts the padding under a window of ceil_mode: not (ceil_mode and count_include_pad)
  LpPool:
    since: 2
    attrs: p
    needs:
      the importer scales up a window that ceil_mode cuts short: not ceil_mode
  GlobalAveragePool GlobalMaxPool GlobalLpPool:
    dynamic: true
    needs:
      the importer needs a spatial axis: rank(x) >= 3
  GlobalLpPool:
    since: 2
    attrs: p
  GlobalAveragePool:
    needs:
      TVM's float16 sum overflows or stalls: dtype(x) != 'float16' or prod(shape(x)[2:]) <= 64
  LpPool GlobalLpPool:
    dtypes: floats -float16
  Pad:
    since: 2
    attrs: mode pads value
    const: pads constant_value axes
    dynamic: true
    needs:
      TVM cannot pad a scalar: rank(x) >= 1
      TVM fills from the part that a negative pad removes: mode == 'constant' or min(flat(pads)) >= 0
      TVM reflects only once: >-
        mode != 'reflect'
        or all(not static(x, i) or max(pair) < dim(x, i) for i, pair in enumerate(widths(y)))
