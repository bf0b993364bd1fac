ops:
  Conv ConvTranspose MaxPool AveragePool LpPool:
    attrs: auto_pad dilations kernel_shape pads strides
    dynamic: true
  Conv ConvTranspose:
    attrs: group
    dynamic: static(x, 1) and static(W) and static(B)
  ConvTranspose:
    attrs: output_padding
  MaxPool AveragePool LpPool:
    attrs: ceil_mode
  MaxPool:
    attrs: storage_order
  AveragePool:
    attrs: count_include_pad
  LpPool:
    since: 2
    attrs: p
  GlobalAveragePool GlobalMaxPool GlobalLpPool:
    dynamic: true
  GlobalLpPool:
    since: 2
    attrs: p
  # Their sum can overflow float16 where their result does not.
  LpPool GlobalLpPool AveragePool GlobalAveragePool:
    dtypes: floats -float16
  Pad:
    since: 2
    attrs: mode pads value
    const: pads constant_value axes
    dynamic: true

defects:
  window-rank:
    ops: Conv ConvTranspose MaxPool AveragePool LpPool
    reason: the importer takes one to three spatial axes
    unless: 3 <= rank(x) <= 5
    example: (float[1,1,2,2,2,2] x, float[1,1,1,1,1,1] w) => (y) { y = Conv(x, w) }
  same-padding:
    ops: Conv ConvTranspose MaxPool AveragePool LpPool
    reason: the importer miscalculates SAME padding
    unless: auto_pad in ['NOTSET', 'VALID']
    example: >-
      (float[1,1,5,5] x) => (y) { y = MaxPool<kernel_shape = [2, 2], strides = [2, 2], auto_pad =
      "SAME_LOWER">(x) }
    issue: https://github.com/apache/tvm/pull/20404
  large-output-padding:
    ops: ConvTranspose
    reason: TVM needs output_padding to be less than the stride
    unless: all(extra < step for extra, step in zip(output_padding or [], window(y, 'stride')))
    example: >-
      (float[1,1,3,3] x, float[1,1,2,2] w) => (y) {
      y = ConvTranspose<output_padding = [1, 1]>(x, w) }
  ceil-mode-dynamic-dim:
    ops: MaxPool AveragePool LpPool
    reason: TVM miscounts the windows of ceil_mode on a dynamic dim
    unless: not ceil_mode or static(x, *range(2, rank(x)))
    example: >-
      (float[1,1,n] x) => (y) { y = LpPool<kernel_shape = [2], strides = [3], ceil_mode = 1>(x) }
  ceil-mode-counted-padding:
    ops: AveragePool
    reason: TVM miscounts the padding under a window of ceil_mode
    unless: not (ceil_mode and count_include_pad)
    releases: none
    example: >-
      (float[1,1,4,4] x) => (y) {
      y = AveragePool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1,
      count_include_pad = 1>(x) }
  lp-pool-ceil-mode:
    ops: LpPool
    reason: the importer scales up a window that ceil_mode cuts short
    unless: not ceil_mode
    example: >-
      (float[1,1,5] x) => (y) { y = LpPool<kernel_shape = [2], strides = [2], ceil_mode = 1>(x) }
  global-pool-rank:
    ops: GlobalAveragePool GlobalMaxPool GlobalLpPool
    reason: the importer needs a spatial axis
    unless: rank(x) >= 3
    releases: none
    example: (float[2,3] x) => (y) { y = GlobalAveragePool(x) }
  pad-scalar:
    ops: Pad
    reason: TVM cannot pad a scalar
    unless: rank(x) >= 1
    releases: none
    example: (float x) => (y) <int64[0] pads = {}> { y = Pad(x, pads) }
  pad-from-removed-part:
    ops: Pad
    reason: TVM fills from the part that a negative pad removes
    unless: mode == 'constant' or min(flat(pads)) >= 0
    example: >-
      opset 19 (float[4] x) => (y) <int64[2] pads = {-2, 2}> { y = Pad<mode = "wrap">(x, pads) }
  pad-reflects-once:
    ops: Pad
    reason: TVM reflects only once
    unless: >-
      mode != 'reflect'
      or all(not static(x, i) or max(pair) < dim(x, i) for i, pair in enumerate(widths(y)))
    releases: none
    example: (float[3] x) => (y) <int64[2] pads = {5, 0}> { y = Pad<mode = "reflect">(x, pads) }
