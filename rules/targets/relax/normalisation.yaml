ops:
  BatchNormalization:
    since: 7
    attrs: epsilon momentum spatial training_mode
    dynamic: all(static(operand) for operand in inputs[1:]) and static(x, 1)
  InstanceNormalization:
    since: 6
    dtypes: floats -float16
    attrs: epsilon
    dynamic: static(x, 1) and static(scale) and static(B)
  LayerNormalization:
    attrs: axis epsilon stash_type
    dynamic: static(Scale) and static(B)
  RMSNormalization:
    dtypes: floats -float64
    attrs: axis epsilon stash_type
    dynamic: static(scale)
  GroupNormalization:
    dtypes: float32
    attrs: epsilon num_groups stash_type
    dynamic: static(x, *range(1, rank(x))) and static(scale) and static(bias)
  LRN:
    dtypes: float32
    attrs: alpha beta bias size
    dynamic: true

defects:
  batch-norm-training:
    ops: BatchNormalization
    reason: the importer computes the running statistics wrongly
    unless: not training_mode
    example: >-
      (float[2,3] x, float[3] g, float[3] v) => (y) {
      a = Abs(v) y = BatchNormalization<training_mode = 1>(x, g, g, g, a) }
  batch-norm-spatial:
    ops: BatchNormalization
    reason: the importer ignores spatial
    unless: spatial != 0
    example: >-
      opset 7 (float[2,3,2] x, float[3,2] g, float[3,2] v) => (y) {
      a = Abs(v) y = BatchNormalization<spatial = 0>(x, g, g, g, a) }
  batch-norm-vector:
    ops: BatchNormalization
    reason: the importer needs a channel axis
    unless: rank(x) >= 2
    example: (float[4] x) => (y) <float[1] g = {2}> { y = BatchNormalization(x, g, g, g, g) }
  batch-norm-mixed-types:
    ops: BatchNormalization
    reason: the importer needs one dtype throughout
    unless: all(dtype(operand) == dtype(x) for operand in inputs)
    example: >-
      (double[2,2,3] x, float[2] g) => (y) <float[2] v = {1, 2}> { y = BatchNormalization(x, g, g, v, v)
      }
  layer-norm-broadcast-scale:
    ops: LayerNormalization
    reason: the importer takes the normalised axes from the rank of the scale
    unless: shape(Scale) == shape(x)[axis:] and (B is None or shape(B) == shape(Scale))
    example: (float[2,3,4] x, float[4] g) => (y) { y = LayerNormalization<axis = 1>(x, g) }
    issue: https://github.com/apache/tvm/issues/18136
  layer-norm-all-axes:
    ops: LayerNormalization
    reason: TVM cannot reduce all axes here
    unless: rank(Scale) < rank(x)
    example: (double[5] x, double[5] g) => (y) { y = LayerNormalization(x, g) }
    issue: https://github.com/apache/tvm/issues/18002
  layer-norm-double:
    ops: LayerNormalization
    reason: TVM computes this op in float32 at most
    unless: dtype(x) != 'float64'
    example: (double[2,4] x, double[4] g) => (y) { y = LayerNormalization(x, g) }
  rms-norm-broadcast-scale:
    ops: RMSNormalization
    reason: TVM does not broadcast the scale
    unless: shape(scale) == shape(x)[axis:]
    example: opset 23 (float[2,3,4] x, float[4] g) => (y) { y = RMSNormalization<axis = 1>(x, g) }
  rms-norm-all-axes:
    ops: RMSNormalization
    reason: TVM cannot reduce all axes here
    unless: rank(scale) < rank(x)
    example: opset 23 (float[4] x, float[4] g) => (y) { y = RMSNormalization(x, g) }
  rms-norm-mixed-types:
    ops: RMSNormalization
    reason: the importer needs one dtype throughout
    unless: dtype(scale) == dtype(x)
    example: opset 23 (float16[2,4] x, float[4] g) => (y) { y = RMSNormalization(x, g) }
  group-norm-stash-type:
    ops: GroupNormalization
    reason: the importer takes only a stash_type of float
    unless: stash_type == 1
    example: >-
      opset 21 (float[1,4,3] x, float[4] g) => (y) {
      y = GroupNormalization<num_groups = 2, stash_type = 11>(x, g, g) }
  group-norm-rank:
    ops: GroupNormalization
    reason: TVM needs a spatial axis
    unless: rank(x) >= 3
    releases: none
    example: >-
      opset 21 (float[2,4] x, float[4] g) => (y) { y = GroupNormalization<num_groups = 2>(x, g, g) }
  lrn-rank:
    ops: LRN
    reason: the importer takes one or two spatial axes
    unless: 3 <= rank(x) <= 4
    example: (float[1,4,2,2,2] x) => (y) { y = LRN<size = 3>(x) }
  lrn-even-size:
    ops: LRN
    reason: the importer pads wrongly for an even size
    unless: size % 2 == 1
    example: (float[1,4,2,2] x) => (y) { y = LRN<size = 2, alpha = 1.0>(x) }
