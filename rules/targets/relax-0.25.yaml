version: 1
doc: What Apache TVM 0.25 gets right, as its differences from 0.26.
extends: relax-0.26
release: 0.25
without: Dropout GroupNormalization
without_defects: pad-axes  # restated below

ops:
  Add Sub Mul Div: {shapes: false}
  Gather: {shapes: symbolic(y)}
  Tile: {empty: static(y) and size(x) == 1 and rank(x) == rank(y)}
  Squeeze: {since: 13}

defects:
  shape-span:
    ops: Shape
    reason: the importer ignores start and end
    unless: size(y) == rank(x)
    example: >-
      (float[2,3] x) => (y) { s = Shape<start = 1>(x) y = ConstantOfShape<value = float[1] {2}>(s) }
  expand-leading-ones:
    ops: Expand
    reason: the importer does not add the leading axes where it has nothing to repeat
    unless: not symbolic(shape) or rank(x) == rank(y)
    example: (float[n] x, float[1,n] z) => (y) { to = Shape(z) y = Expand(x, to) }
  fill-empty:
    ops: ConstantOfShape
    reason: the compiler divides by a dim of 0, unless that is the first
    unless: all(not is_number(d) or d != 0 for d in shape(y)[1:])
    example: (float[1] x) => (y) <int64[3] to = {2, 4, 0}> { y = ConstantOfShape(to) }
  conv-transpose-dilation:
    ops: ConvTranspose
    reason: TVM cannot dilate a transposed convolution
    unless: max(window(y, 'dilation')) == 1
    example: >-
      (float[1,1,3,3] x, float[1,1,2,2] w) => (y) { y = ConvTranspose<dilations = [2, 2]>(x, w) }
  pad-axes:
    ops: Pad
    reason: the importer ignores the axes
    unless: axes is None
    example: >-
      opset 19 (float[2,3] x) => (y) <int64[2] p = {2, 1}, int64[1] a = {1}> {
      y = Pad(x, p, "", a) }
    issue: https://github.com/apache/tvm/issues/20150
  pad-wrap:
    ops: Pad
    reason: the importer has no mode wrap
    unless: mode != 'wrap'
    example: opset 19 (float[4] x) => (y) <int64[2] p = {2, 1}> { y = Pad<mode = "wrap">(x, p) }
    issue: https://github.com/apache/tvm/issues/20150
  top-k-narrow-indices:
    ops: TopK
    reason: the importer gives int32 indices
    unless: not is_output(outputs[1]) and all(op == 'Cast' for op in readers(outputs[1]))
    example: (float[4] x) => (y, at) <int64[1] k = {2}> { y, at = TopK(x, k) }
  lp-pool-signed:
    ops: LpPool
    reason: the importer does not take the absolute values
    unless: p % 2 == 0
    example: (float[1,1,8] x) => (y) { y = LpPool<kernel_shape = [2], p = 1>(x) }
  quantize-output-dtype:
    ops: QuantizeLinear
    reason: the importer ignores output_dtype
    unless: y_zero_point is not None or dtype(y) == 'uint8'
    example: >-
      opset 21 (float[4] x) => (y) <float scale = {0.013}> {
      y = QuantizeLinear<output_dtype = 3>(x, scale) }
  affine-grid-planar:
    ops: AffineGrid
    reason: the importer needs two spatial axes and align_corners
    unless: align_corners and rank(y) == 4
    example: >-
      opset 20 (float[1,2,3] theta) => (y) <int64[4] size = {1, 1, 2, 2}> {
      y = AffineGrid(theta, size) }
  grid-sample-volume:
    ops: GridSample
    reason: the importer takes two spatial axes
    unless: rank(x) == 4
    example: opset 20 (float[1,1,4,4,4] x, float[1,1,1,2,3] grid) => (y) { y = GridSample(x, grid) }
  nms-vector-limits:
    ops: NonMaxSuppression
    reason: with numpy 2.4 or later, the importer needs the limits as scalars
    unless: all(rank(v) == 0 for v in inputs[2:])
    example: >-
      (float[1,2,4] boxes, float[1,1,2] scores) => (y)
      <int64[1] most = {2}, float[1] iou = {0.4321}, float[1] least = {0}> {
      y = NonMaxSuppression(boxes, scores, most, iou, least) }
