# The random ops are left out: the importer fixes the seed, so every run draws the same numbers.
ops:
  GatherElements:
    attrs: axis
    dynamic: true
  GatherND:
    attrs: batch_dims
    dynamic: static(indices, -1)
  Scatter ScatterElements:
    attrs: axis
    dynamic: true
  Scatter: {dynamic: static(indices) and static(updates)}
  ScatterElements ScatterND:
    attrs: reduction
  ScatterND:
    dynamic: static(indices, -1) and rank(updates) >= 1
  TopK:
    since: 10
    attrs: axis largest sorted
    dtypes: floats int32 int64
    reads: K
    outputs: 2
    dynamic: true
    erases: not const(K) or erased(x)
  OneHot:
    attrs: axis
    const: depth
  NonZero:
    dynamic: true
    erases: false
  Compress:
    attrs: axis
    dynamic: axis is not None or static(x)
  Unique:
    attrs: axis sorted
    dtypes: float32 float64 int32 int64
    outputs: 4
    dynamic: axis is not None or static(x)
  Trilu:
    attrs: upper
    reads: k
  EyeLike:
    attrs: k dtype
  CumSum: {attrs: exclusive reverse, const: axis, dynamic: not reverse}
  ReverseSequence:
    attrs: batch_axis time_axis
  Dropout: {dynamic: true, through: 10, attrs: ratio}

defects:
  gather-elements-negative-axis:
    ops: GatherElements
    reason: the importer wraps negative indices by the wrong dim where the axis is negative
    unless: axis >= 0
    example: >-
      (float[2,4] x) => (y) <int64[2,1] at = {-1, -2}> { y = GatherElements<axis = -1>(x, at) }
  gather-elements-smaller-indices:
    ops: GatherElements
    reason: the importer needs indices as large as the data on the other axes
    unless: all(i == axis or dim(x, i) == dim(indices, i) for i in range(rank(x)))
    example: (float[3,3] x, int64[2,2] at) => (y) { y = GatherElements<axis = 1>(x, at) }
  gather-nd-negative-index:
    ops: GatherND
    reason: the importer reads a negative index as it stands
    unless: nonnegative(indices)
    example: (float[3,2] x) => (y) <int64[1,1] at = {-1}> { y = GatherND(x, at) }
  gather-nd-coordinates:
    ops: GatherND
    reason: the importer needs a known number of coordinates, at least one
    unless: dim(indices, -1) != 0
    example: (float[3,3,3,3,3] x, int64[2,n] i) => (y) { at = Abs(i) y = GatherND(x, at) }
  scatter-smaller-indices:
    ops: Scatter ScatterElements
    reason: the importer misplaces updates where the indices are smaller than the data
    unless: all(i in (0, axis(x, axis)) or dim(x, i) == dim(indices, i) for i in range(rank(x)))
    example: >-
      (float[3,3,3] x, int64[2,2,2] at, float[2,2,2] new) => (y) { y = ScatterElements<axis = 2>(x, at,
      new) }
  scatter-reduction-none:
    ops: ScatterElements ScatterND
    reason: the importer refuses reduction="none"
    unless: reduction != 'none' or not given(y, 'reduction')
    example: >-
      (float[4] x, float[1] new) => (y) <int64[1] at = {1}> {
      y = ScatterElements<reduction = "none">(x, at, new) }
  scatter-mean:
    ops: ScatterElements ScatterND
    reason: the importer has no mean
    unless: reduction != 'mean'
    example: >-
      (float[4] x, int64[2] at, float[2] new) => (y) {
      y = ScatterElements<reduction = "mean">(x, at, new) }
  scatter-reduces-booleans:
    ops: ScatterElements ScatterND
    reason: the importer cannot reduce booleans
    unless: dtype(x) != 'bool' or reduction == 'none'
    example: >-
      (bool[3] x, int64[6] at, bool[6] new) => (y) {
      y = ScatterElements<reduction = "add">(x, at, new) }
  scatter-nd-narrow-indices:
    ops: ScatterND
    reason: the importer takes int64 indices only
    unless: dtype(indices) == 'int64'
    example: opset 29 (float[3] x, int32[1,1] at, float[1] new) => (y) { y = ScatterND(x, at, new) }
  scatter-nd-negative-index:
    ops: ScatterND
    reason: the importer reads a negative index as it stands
    unless: nonnegative(indices)
    example: (float[3] x, float[1] new) => (y) <int64[1,1] at = {-1}> { y = ScatterND(x, at, new) }
  scatter-nd-coordinates:
    ops: ScatterND
    reason: the importer needs a known number of coordinates, at least one
    unless: dim(indices, -1) != 0
    example: >-
      (float[3,3,3] x, int64[1,n] i, float[1] new) => (y) { at = Abs(i) y = ScatterND(x, at, new) }
  top-k-smallest:
    ops: TopK
    reason: the importer fails on largest=0
    unless: largest == 1
    example: >-
      (float[2,2] x) => (y, at) <int64[1] k = {1}> { y, at = TopK<largest = 0, axis = 1>(x, k) }
  one-hot-float-operands:
    ops: OneHot
    reason: the importer needs integer indices and depth
    unless: dtype(x) in ('int32', 'int64') and is_int(depth)
    example: >-
      (int64[4] x) => (y) <float depth = {3}, float[2] values = {0, 1}> { y = OneHot(x, depth, values) }
  one-hot-vector-depth:
    ops: OneHot
    reason: the importer needs the depth as a scalar
    unless: rank(depth) == 0
    example: >-
      (int64[n] x) => (y) <int64[1] depth = {3}, float[2] values = {0, 1}> { y = OneHot(x, depth,
      values) }
  nonzero-rank:
    ops: NonZero
    reason: the importer takes one to five axes
    unless: 1 <= rank(x) <= 5
    example: (int64[1,1,1,1,2,2] x) => (y) { y = NonZero(x) }
  compress-long-condition:
    ops: Compress
    reason: the importer reads past the data where the condition is longer
    unless: >-
      not static(x) or not static(condition) or size(condition) <= (size(x) if axis is None else dim(x, axis))
    example: (float[2] x) => (y) <bool[4] c = {0, 1, 1, 1}> { y = Compress<axis = 0>(x, c) }
  unique-along-axis:
    ops: Unique
    reason: the importer compares single elements only
    unless: axis is None or rank(x) == 1
    example: (int64[4,2] x) => (y) { y = Unique<axis = 0>(x) }
  trilu-vector-k:
    ops: Trilu
    reason: the importer needs k as a scalar
    unless: len(inputs) == 1 or rank(k) == 0
    example: (float[3,3] x, int64[1] k) => (y) { y = Trilu(x, k) }
  eye-like-diagonal-outside:
    ops: EyeLike
    reason: the importer writes outside the result where the diagonal leaves it
    unless: k >= 0 and dim(x, 0) + k <= dim(x, 1)
    example: (float[4,2] x) => (y) { y = EyeLike<k = 1>(x) }
  reverse-sequence-default-axes:
    ops: ReverseSequence
    reason: the importer needs both axes to be given
    unless: given(y, 'batch_axis') and given(y, 'time_axis')
    example: (float[3,2] x) => (y) <int64[2] lengths = {3, 2}> { y = ReverseSequence(x, lengths) }
  trilu-fused:
    ops: Trilu
    reason: the compiler fails where it fuses this op with another
    unless: not is_read(y) and producer(x) == ''
    example: (float[3,3] x) => (y) { t = Trilu(x) y = Add(t, x) }
