helpers:
  # Whether ONNX, which drops a window that starts in the padding, has as many as TVM along axis i.
  keeps_last_window(y, i): |
    padded = window(y, 'before')[i] + window(y, 'size')[i] + window(y, 'after')[i]
    reach = (window(y, 'kernel')[i] - 1) * window(y, 'dilation')[i] + 1
    (window(y, 'out')[i] - 1) * window(y, 'stride')[i] + reach >= padded

ops:
  Conv ConvTranspose MaxPool AveragePool:
    attrs: auto_pad dilations kernel_shape pads strides
  Conv ConvTranspose:
    attrs: group
  # The shape functions know neither uneven padding nor the groups of a transposed convolution.
  Conv:
    dynamic: >-
      rank(x) == 4 and static(x, 1, 2, 3) and static(W) and static(B)
      and window(y, 'before') == window(y, 'after')
  ConvTranspose:
    dynamic: >-
      rank(x) == 4 and static(x, 1, 2, 3) and static(W) and static(B)
      and window(y, 'before') == window(y, 'after') and group == 1
    attrs: output_padding
  MaxPool AveragePool:
    attrs: ceil_mode
    # The shape function knows neither ceil_mode nor dilations.
    dynamic: rank(x) == 4 and static(x, 1, 2, 3) and not ceil_mode and max(window(y, 'dilation')) == 1
  MaxPool:
    attrs: storage_order
  AveragePool:
    attrs: count_include_pad
  GlobalAveragePool GlobalMaxPool:
    dynamic: rank(x) == 4 and static(x, 1, 2, 3)
  # Their sum can overflow float16 where their result does not.
  AveragePool GlobalAveragePool:
    dtypes: floats -float16
  Pad:
    since: 2
    attrs: mode pads value
    const: pads
    reads: constant_value
    dynamic: >-
      mode == 'constant' and (constant_value is None
      or const(constant_value) and dtype(x) in ('float32', 'float64', 'int32', 'int64', 'bool'))

defects:
  window-rank:
    ops: Conv ConvTranspose MaxPool AveragePool
    reason: the importer takes one to three spatial axes
    unless: 3 <= rank(x) <= 5
    example: (float[1,1,2,2,2,2] x, float[1,1,1,1,1,1] w) => (y) { y = Conv(x, w) }
  same-padding:
    ops: Conv ConvTranspose MaxPool AveragePool
    reason: the importer miscalculates SAME padding
    unless: auto_pad in ['NOTSET', 'VALID']
    example: (float[1,1,n,6] x, float[1,1,1,3] w) => (y) { y = Conv<auto_pad = "SAME_LOWER">(x, w) }
  # With a stride, twice the length takes six times as long.
  conv-1d-long:
    ops: Conv
    reason: >-
      TVM makes one vector of a whole 1-D convolution, and a long one does not finish compiling
    unless: >-
      rank(x) != 3 or not static(y, 2) or dim(y, 2) <= (1024 if window(y, 'stride') == [1] else 128)
    example: (float[1,2,2048] x, float[2,2,3] w) => (y) { y = Conv<strides = [2]>(x, w) }
  conv-transpose-dilation:
    ops: ConvTranspose
    reason: TVM cannot dilate a transposed convolution
    unless: max(window(y, 'dilation')) == 1
    example: >-
      (float[1,1,3,3] x, float[1,1,2,2] w) => (y) { y = ConvTranspose<dilations = [2, 2]>(x, w) }
  conv-transpose-3d-groups:
    ops: ConvTranspose
    reason: TVM has no groups in a 3-D transposed convolution
    unless: group == 1 or rank(x) < 5
    example: (float[1,2,2,2,2] x, float[2,1,2,2,2] w) => (y) { y = ConvTranspose<group = 2>(x, w) }
  conv-transpose-old-groups:
    ops: ConvTranspose
    reason: some importers lose the groups before opset 11
    unless: group == 1 or version >= 11
    example: >-
      opset 10 (float[1,2,3,3] x, float[2,1,2,2] w) => (y) { y = ConvTranspose<group = 2>(x, w) }
  large-output-padding:
    ops: ConvTranspose
    reason: TVM needs output_padding to be less than the stride
    unless: all(extra < step for extra, step in zip(output_padding or [], window(y, 'stride')))
    example: >-
      (float[1,1,3,3] x, float[1,1,2,2] w) => (y) {
      y = ConvTranspose<output_padding = [1, 1]>(x, w) }
  pool-1d:
    ops: MaxPool AveragePool
    reason: some importers fail on a 1-D pool
    unless: rank(x) > 3
    example: (float[1,1,4] x) => (y) { y = MaxPool<kernel_shape = [2]>(x) }
  ceil-mode-window-in-padding:
    ops: MaxPool AveragePool
    reason: TVM keeps a window of ceil_mode that starts in the padding
    unless: not ceil_mode or all(keeps_last_window(y, i) for i in range(rank(x) - 2))
    example: >-
      (float[1,1,3,3] x) => (y) {
      y = MaxPool<kernel_shape = [2, 2], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1>(x) }
    issue: https://github.com/apache/tvm/issues/14998
  max-pool-storage-order:
    ops: MaxPool
    reason: the importer reads storage_order as a layout
    unless: not storage_order
    example: (float[1,3,4,4] x) => (y) { y = MaxPool<kernel_shape = [2, 2], storage_order = 1>(x) }
  ceil-mode-counted-padding:
    ops: AveragePool
    reason: TVM miscounts the padding under a window of ceil_mode
    unless: not (ceil_mode and count_include_pad)
    releases: none
    example: >-
      (float[1,1,4,4] x) => (y) {
      y = AveragePool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1,
      count_include_pad = 1>(x) }
  global-pool-rank:
    ops: GlobalAveragePool GlobalMaxPool
    reason: the importer takes one to three spatial axes
    unless: 3 <= rank(x) <= 5
    example: (float[1,1,2,2,2,2] x) => (y) { y = GlobalMaxPool(x) }
  pad-axes:
    ops: Pad
    reason: the importer ignores axes
    unless: axes is None
    example: >-
      (float[2,3] x) => (y) <int64[2] pads = {1, 1}, int64[1] axes = {1}> {
      y = Pad(x, pads, "", axes) }
  pad-wrap:
    ops: Pad
    reason: the importer has no mode wrap
    unless: mode != 'wrap'
    example: >-
      opset 19 (float[4] x) => (y) <int64[2] pads = {1, 1}> { y = Pad<mode = "wrap">(x, pads) }
  pad-scalar:
    ops: Pad
    reason: TVM cannot pad a scalar
    unless: rank(x) >= 1
    example: (float x) => (y) <int64[0] pads = {}> { y = Pad(x, pads) }
  pad-from-removed-part:
    ops: Pad
    reason: TVM fills from the part that a negative pad removes
    unless: mode == 'constant' or min(flat(pads)) >= 0
    releases: none
    example: (float[4] x) => (y) <int64[2] pads = {-3, 2}> { y = Pad<mode = "reflect">(x, pads) }
  pad-reflects-once:
    ops: Pad
    reason: TVM reflects only once
    unless: >-
      mode != 'reflect'
      or all(not static(x, i) or max(pair) < dim(x, i) for i, pair in enumerate(widths(y)))
    releases: none
    example: (float[3] x) => (y) <int64[2] pads = {5, 0}> { y = Pad<mode = "reflect">(x, pads) }
