ops:
  BatchNormalization:
    since: 7
    attrs: epsilon momentum spatial training_mode
    dynamic: all(static(operand) for operand in inputs[1:]) and static(x, 1) and dtype(x) == 'float32'
  InstanceNormalization:
    since: 6
    dtypes: floats -float16
    attrs: epsilon
    dynamic: static(x, *range(1, rank(x))) and static(scale) and static(B)
  LayerNormalization:
    dtypes: floats -float16
    attrs: axis epsilon stash_type
    outputs: 3
    dynamic: static(x, *range(axis(x, axis), rank(x))) and static(Scale) and static(B)
  LRN:
    dtypes: float32
    attrs: alpha beta bias size

defects:
  batch-norm-training:
    ops: BatchNormalization
    reason: the importer ignores training_mode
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
    example: (float16[2,2] x) => (y) <float[2] g = {1, 2}> { y = BatchNormalization(x, g, g, g, g) }
  batch-norm-computed-operands:
    ops: BatchNormalization
    reason: some importers take computed operands, and a float64 variance, for float32
    unless: dtype(x) == 'float32' or dtype(x) == 'float16' and all(const(v) for v in inputs[1:])
    example: (double[2,2] x) => (y) <double[2] g = {1, 2}> { y = BatchNormalization(x, g, g, g, g) }
  batch-norm-computed-variance:
    ops: BatchNormalization
    reason: some importers need the variance to be constant
    unless: const(input_var)
    example: >-
      (float[2,3] x, float[3] g, float[3] v) => (y) {
      a = Abs(v) y = BatchNormalization(x, g, g, g, a) }
  layer-norm-stash-type:
    ops: LayerNormalization
    reason: the importer ignores stash_type
    unless: len(outputs) == 1 or dtype(outputs[1]) == dtype(x)
    example: (double[2,4] x, double[4] g) => (y, mean) { y, mean = LayerNormalization(x, g) }
  lrn-rank:
    ops: LRN
    reason: TVM takes two spatial axes
    unless: rank(x) == 4
    example: (float[1,4,2,2,2] x) => (y) { y = LRN<size = 3>(x) }
  lrn-even-size:
    ops: LRN
    reason: TVM takes only an odd size
    unless: size % 2 == 1
    example: (float[1,4,2,2] x) => (y) { y = LRN<size = 2, alpha = 1.0>(x) }
