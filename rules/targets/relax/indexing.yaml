ops:
  GatherElements: {attrs: axis, dynamic: true}
  GatherND:
    attrs: batch_dims
    dynamic: static(indices, -1)
  Scatter ScatterElements:
    attrs: axis
    dynamic: true
  Scatter:
    through: 9
    dynamic: shape(x) == shape(indices)
  ScatterElements ScatterND:
    attrs: reduction
  ScatterND:
    dynamic: static(indices, -1)
  TopK:
    attrs: axis k largest sorted
    dtypes: floats int32 int64
    const: K
    outputs: 2
    dynamic: true
  OneHot:
    attrs: axis
    dtypes: int32 int64
    const: depth values
    dynamic: true
  NonZero: {dynamic: true}
  Compress:
    attrs: axis
    dynamic: true
  Unique:
    attrs: axis sorted
    outputs: 4
    dynamic: true
  Trilu:
    attrs: upper
    reads: k
    dynamic: true
    empty: const(k)
  EyeLike:
    attrs: k dtype
    dynamic: true
  CumSum: {attrs: exclusive reverse, const: axis, dynamic: true}
  Dropout:
    attrs: ratio seed
    const: ratio
    dynamic: true

defects:
  gather-nd-narrow-indices:
    ops: GatherND
    reason: the importer takes int64 indices only
    unless: dtype(indices) == 'int64'
    example: opset 29 (float[3,2] x, int32[2,1] at) => (y) { y = GatherND(x, at) }
  gather-nd-coordinates:
    ops: GatherND
    reason: the importer needs a known number of coordinates, at least one
    unless: dim(indices, -1) != 0
    example: (float[3,3,3,3,3] x, int64[2,n] at) => (y) { y = GatherND(x, at) }
  gather-nd-unequal-batches:
    ops: GatherND
    reason: the importer cannot show the batch dims of the data and the indices to be equal
    unless: shape(x)[:batch_dims] == shape(indices)[:batch_dims]
    releases: none
    example: (float[n,3] x, int64[m,1] at) => (y) { g = GatherND<batch_dims = 1>(x, at) y = Neg(g) }
  scatter-smaller-indices:
    ops: Scatter ScatterElements
    reason: the importer misplaces updates where the indices are smaller than the data
    unless: all(i in (0, axis(x, axis)) or dim(x, i) == dim(indices, i) for i in range(rank(x)))
    example: >-
      (float[3,3,3] x, int64[2,2,2] at, float[2,2,2] new) => (y) { y = ScatterElements<axis = 2>(x, at,
      new) }
    issue: https://github.com/apache/tvm/issues/20182
  scatter-negative-index:
    ops: Scatter
    reason: the importer reads a negative index as it stands
    unless: shape(x) == shape(indices) or nonnegative(indices)
    example: >-
      opset 9 (float[4] x, float[1] new) => (y) <int64[1] at = {-1}> { y = Scatter(x, at, new) }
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
  scatter-nd-coordinates:
    ops: ScatterND
    reason: the importer needs a known number of coordinates, at least one
    unless: dim(indices, -1) != 0
    example: (float[3,3,3] x, int64[1,n] at, float[1] new) => (y) { y = ScatterND(x, at, new) }
  scatter-nd-unequal-dims:
    ops: ScatterND
    reason: the importer cannot show that the updates fit the indices and the data
    unless: shape(updates) == shape(indices)[:-1] + shape(x)[dim(indices, -1):]
    example: (float[3,2] x, int64[n,1] at, float[m,2] new) => (y) { y = ScatterND(x, at, new) }
  top-k-unsorted:
    ops: TopK
    reason: the importer refuses sorted=0
    unless: sorted == 1
    example: (float[4] x) => (y, at) <int64[1] k = {1}> { y, at = TopK<sorted = 0>(x, k) }
  top-k-version-10:
    ops: TopK
    reason: the importer reads k as an attribute at this version
    unless: version != 10
    example: opset 10 (float[4] x) => (y, at) <int64[1] k = {2}> { y, at = TopK(x, k) }
  one-hot-depth-type:
    ops: OneHot
    reason: the importer needs the depth as an integer scalar
    unless: is_int(depth) and rank(depth) == 0
    example: >-
      (int64[4] x) => (y) <float depth = {3}, int64[2] values = {0, 1}> {
      y = OneHot(x, depth, values) }
  one-hot-value-type:
    ops: OneHot
    reason: the importer loses the type of the values
    unless: dtype(values) in ('float64', 'int64')
    example: >-
      (int64[4] x) => (y) <int64 depth = {3}, float[2] values = {0, 1}> {
      y = OneHot(x, depth, values) }
  compress-long-condition:
    ops: Compress
    reason: the importer reads past the data where the condition is longer
    unless: >-
      not static(x) or not static(condition) or size(condition) <= (size(x) if axis is None else dim(x, axis))
    example: (float[2] x) => (y) <bool[4] c = {0, 1, 1, 1}> { y = Compress<axis = 0>(x, c) }
  unique-inverse-indices:
    ops: Unique
    reason: the importer does not flatten the inverse indices
    unless: len(outputs) < 3 or axis is not None or rank(x) == 1
    example: (int64[2,3] x) => (y, first, back) { y, first, back = Unique(x) }
  eye-like-other-type:
    ops: EyeLike
    reason: the importer cannot change the type
    unless: dtype(x) == dtype(y)
    example: (float[3,3] x) => (y) { y = EyeLike<dtype = 7>(x) }
  dropout-training:
    ops: Dropout
    reason: the importer never drops anything
    unless: training_mode is None
    example: >-
      (float[64] x) => (y) <float ratio = {0.5}, bool training = {1}> {
      y = Dropout(x, ratio, training) }

hints:
  TopK: export the model with a constant k
