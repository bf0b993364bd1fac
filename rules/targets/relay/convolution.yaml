ops:
  Conv ConvTranspose MaxPool AveragePool:
    attrs: auto_pad dilations kernel_shape pads strides
    needs:
      the importer takes one to three spatial axes: 3 <= rank(x) <= 5
      the importer miscalculates SAME padding: auto_pad in ['NOTSET', 'VALID']
  Conv ConvTranspose:
    attrs: group
  # The shape functions know neither uneven padding nor the groups of a transposed convolution.
  Conv:
    dynamic: >-
      rank(x) == 4 and static(x, 1, 2, 3) and static(W) and static(B)
      and window(y, 'before') == window(y, 'after')
    needs:
      # With a stride, twice the length takes six times as long.
      TVM makes one vector of a whole 1-D convolution, and a long one does not finish compiling: >-
        rank(x) != 3 or not static(y, 2) or dim(y, 2) <= (1024 if window(y, 'stride') == [1] else 128)
  ConvTranspose:
    dynamic: >-
      rank(x) == 4 and static(x, 1, 2, 3) and static(W) and static(B)
      and window(y, 'before') == window(y, 'after') and group == 1
    attrs: output_padding
    needs:
      TVM cannot dilate a transposed convolution: max(window(y, 'dilation')) == 1
      TVM has no groups in a 3-D transposed convolution: group == 1 or rank(x) < 5
      some importers lose the groups before opset 11: group == 1 or version >= 11
      TVM needs output_padding to be less than the stride: >-
        all(extra < step for extra, step in zip(output_padding or [], window(y, 'stride')))
  MaxPool AveragePool:
    attrs: ceil_mode
    # The shape function knows neither ceil_mode nor dilations.
    dynamic: rank(x) == 4 and static(x, 1, 2, 3) and not ceil_mode and max(window(y, 'dilation')) == 1
    needs:
      some importers fail on a 1-D pool: rank(x) > 3
      TVM keeps a window of ceil_mode that starts in the padding: >-
        not ceil_mode
        or all(out * step + (kernel - 1) * gap + 1 >= size + before + after + step
               for size, kernel, step, gap, before, after, out
               in zip(*[window(y, field) for field in
                        ['size', 'kernel', 'stride', 'dilation', 'before', 'after', 'out']]))
  MaxPool:
    attrs: storage_order
    needs:
      the importer reads storage_order as a layout: not storage_order
  AveragePool:
    attrs: count_include_pad
    needs:
      TVM miscounts the padding under a window of ceil_mode: not (ceil_mode and count_include_pad)
  GlobalAveragePool GlobalMaxPool:
    dynamic: rank(x) == 4 and static(x, 1, 2, 3)
    needs:
      the importer takes one to three spatial axes: 3 <= rank(x) <= 5
  GlobalAveragePool:
    needs:
      TVM's float16 sum overflows or stalls: dtype(x) != 'float16' or prod(shape(x)[2:]) <= 64
  Pad:
    since: 2
    attrs: mode pads value
    const: pads
    reads: constant_value
    dynamic: >-
      mode == 'constant' and (constant_value is None
      or const(constant_value) and dtype(x) in ('float32', 'float64', 'int32', 'int64', 'bool'))
    needs:
      the importer ignores axes: axes is None
      the importer has no mode wrap: mode != 'wrap'
      TVM cannot pad a scalar: rank(x) >= 1
      TVM fills from the part that a negative pad removes: mode == 'constant' or min(flat(pads)) >= 0
      TVM reflects only once: >-
        mode != 'reflect'
        or all(not static(x, i) or max(pair) < dim(x, i) for i, pair in enumerate(widths(y)))
