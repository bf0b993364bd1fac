ops:
  Resize:
    since: 11
    attrs: coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value mode nearest_mode
    const: roi scales sizes
    dynamic: static(y, *range(2, rank(y))) and (sizes is not None or static(x, *range(2, rank(x))))
  GridSample:
    dtypes: float32 float64
    attrs: align_corners mode padding_mode
    dynamic: true
  AffineGrid:
    attrs: align_corners
    const: size
  RoiAlign:
    dtypes: float32 float64
    attrs: coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale
    dynamic: true
  MaxRoiPool:
    dtypes: float32 float64
    attrs: pooled_shape spatial_scale
    dynamic: true
  NonMaxSuppression:
    attrs: center_point_box
    const: max_output_boxes_per_class iou_threshold score_threshold
    dynamic: true
  DepthToSpace SpaceToDepth:
    attrs: blocksize mode
    dynamic: true

defects:
  resize-leading-axes:
    ops: Resize
    reason: the importer resizes one to three spatial axes
    unless: 3 <= rank(x) <= 5 and all(stretch(y, 'is_idle')[:2])
    example: (float[1,2,2,2] x) => (y) <float[4] by = {1, 2, 1, 1}> { y = Resize(x, "", by) }
  resize-symmetric:
    ops: Resize
    reason: the importer has no half_pixel_symmetric
    unless: coordinate_transformation_mode != 'half_pixel_symmetric'
    example: >-
      opset 19 (float[1,1,2,2] x) => (y) <float[4] by = {1, 1, 2, 2}> {
      y = Resize<mode = "linear",
      coordinate_transformation_mode = "half_pixel_symmetric">(x, "", by) }
  resize-fractional-scale:
    ops: Resize
    reason: TVM samples by the ratio of the sizes, and not by the scale
    unless: all(stretch(y, 'follows_sizes')[2:])
    example: >-
      (float[1,1,3,3] x) => (y) <float[4] by = {1, 1, 1.5, 1.5}> {
      y = Resize<mode = "linear">(x, "", by) }
    issue: https://github.com/apache/tvm/issues/19570
  resize-one-pixel:
    ops: Resize
    reason: TVM divides by zero for align_corners on one pixel
    unless: coordinate_transformation_mode != 'align_corners' or min(shape(y)[2:]) > 1
    example: >-
      (float[1,1,3,3] x) => (y) <int64[4] to = {1, 1, 1, 1}> {
      y = Resize<mode = "linear", coordinate_transformation_mode = "align_corners">(x, "", "", to) }
  resize-crop:
    ops: Resize
    reason: TVM crops right only two axes by linear interpolation
    unless: >-
      coordinate_transformation_mode != 'tf_crop_and_resize'
      or (rank(x) == 4 and mode == 'linear' and len(flat(roi)) == 8)
    releases: none
    example: >-
      (float[1,1,4] x) => (y) <float[6] roi = {0, 0, 0.2, 1, 1, 1.4}, int64[3] to = {1, 1, 5}> {
      y = Resize<mode = "linear",
      coordinate_transformation_mode = "tf_crop_and_resize">(x, roi, "", to) }
  resize-through-float:
    ops: Resize
    reason: TVM resizes this dtype by way of float32
    unless: dtype(x) in ['float32', 'float64'] or (mode == 'nearest' and bits(x) <= 16)
    example: >-
      (int32[1,1,2,2] x) => (y) <int32 big = {16777217}, float[4] by = {1, 1, 2, 2}> {
      a = Add(x, big) y = Resize<mode = "nearest">(a, "", by) }
  resize-empty-scales:
    ops: Resize
    reason: the importer refuses an empty scales beside the sizes
    unless: scales is None or sizes is None
    example: >-
      opset 11 (float[1,1,2,2] x) => (y) <float[0] none = {}, int64[4] to = {1, 1, 4, 4}> {
      y = Resize(x, none, none, to) }
  grid-sample-rank:
    ops: GridSample
    reason: the importer takes two or three spatial axes
    unless: 4 <= rank(x) <= 5
    example: opset 20 (float[1,1,4] x, float[1,3,1] grid) => (y) { y = GridSample(x, grid) }
  grid-sample-cubic-volume:
    ops: GridSample
    reason: TVM has no cubic mode for three axes
    unless: rank(x) == 4 or mode != 'cubic'
    example: >-
      opset 20 (float[1,1,4,4,4] x, float[1,1,1,2,3] grid) => (y) {
      y = GridSample<mode = "cubic">(x, grid) }
  grid-sample-mixed-types:
    ops: GridSample
    reason: TVM needs the grid in the dtype of the input
    unless: dtype(grid) == dtype(x)
    example: opset 20 (float[1,1,4,4] x, double[1,2,2,2] grid) => (y) { y = GridSample(x, grid) }
  grid-sample-one-pixel:
    ops: GridSample
    reason: TVM divides by zero to reflect one pixel
    unless: padding_mode != 'reflection' or not align_corners or min(shape(x)[2:]) > 1
    example: >-
      opset 20 (float[1,1,1,1] x, float[1,2,2,2] grid) => (y) {
      y = GridSample<padding_mode = "reflection", align_corners = 1>(x, grid) }
  affine-grid-one-pixel:
    ops: AffineGrid
    reason: TVM divides by zero for align_corners on one pixel
    unless: not align_corners or min(flat(size)[2:]) > 1
    example: >-
      opset 20 (float[1,2,3] theta) => (y) <int64[4] size = {1, 1, 1, 2}> {
      y = AffineGrid<align_corners = 1>(theta, size) }
  roi-align-max:
    ops: RoiAlign
    reason: TVM takes another maximum than onnxruntime
    unless: mode == 'avg'
    example: >-
      (float[1,1,4,4] x) => (y) <float[1,4] box = {0.3, 0.3, 3, 3}, int64[1] at = {0}> {
      y = RoiAlign<mode = "max", sampling_ratio = 2>(x, box, at) }
  roi-align-scaled-half-pixel:
    ops: RoiAlign
    reason: the importer shifts a half_pixel region before it scales it
    unless: version < 16 or coordinate_transformation_mode != 'half_pixel' or spatial_scale == 1
    example: >-
      (float[1,1,4,4] x) => (y) <float[1,4] box = {1, 1, 6, 6}, int64[1] at = {0}> {
      y = RoiAlign<spatial_scale = 0.5>(x, box, at) }
  nms-overlap-at-threshold:
    ops: NonMaxSuppression
    reason: TVM also drops a box whose overlap equals iou_threshold
    unless: >-
      iou_threshold is not None
      and all(abs(near - int(near + 0.5)) > near * 2 ** -24
              for near in [scalar(iou_threshold) * count for count in range(1, 101)])
    example: >-
      (float[1,1,2] x) => (y)
      <float[1,2,4] boxes = {0, 0, 1, 2, 0, 0, 1, 1}, int64[1] most = {2}, float[1] iou = {0.5},
      float[1] least = {0}> {
      scores = Abs(x) y = NonMaxSuppression(boxes, scores, most, iou, least) }
  nms-negative-scores:
    ops: NonMaxSuppression
    reason: TVM suppresses only boxes with a positive score
    unless: score_threshold is not None and scalar(score_threshold) >= 0
    example: >-
      (float[1,1,2] x) => (y)
      <float[1,2,4] boxes = {0, 0, 1, 1, 0, 0, 1, 1}, int64[1] most = {2},
      float[1] iou = {0.4321}> {
      a = Abs(x) scores = Neg(a) y = NonMaxSuppression(boxes, scores, most, iou) }
  nms-limit:
    ops: NonMaxSuppression
    reason: TVM sets memory aside for max_output_boxes_per_class
    unless: >-
      max_output_boxes_per_class is not None and 0 < scalar(max_output_boxes_per_class) <= 2 ** 20
    example: >-
      (float[1,2,4] boxes, float[1,1,2] scores) => (y)
      <int64[1] most = {9223372036854775807}, float[1] iou = {0.4321}, float[1] least = {0}> {
      y = NonMaxSuppression(boxes, scores, most, iou, least) }
  nms-result-size:
    ops: NonMaxSuppression
    reason: the importer takes the result to have a row for every box, and builds its readers for that
    unless: not is_read(y) or is_padded_selection(y)
    example: >-
      (float[1,1,2] x) => (y)
      <float[1,2,4] boxes = {0, 0, 1, 1, 0, 0, 1, 1}, int64[1] most = {2}, float[1] iou = {0.4321},
      float[1] least = {0}, int64[1] flat = {-1}> {
      scores = Abs(x) rows = NonMaxSuppression(boxes, scores, most, iou, least) y = Reshape(rows, flat) }
  space-to-depth-mode:
    ops: SpaceToDepth
    reason: the importer ignores the mode
    unless: mode != 'CRD'
    example: opset 28 (float[1,2,2,2] x) => (y) { y = SpaceToDepth<blocksize = 2, mode = "CRD">(x) }
