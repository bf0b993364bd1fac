helpers:
  # Whether no axis has a whole scale for which that rounding differs from the floor.
  floors_anyway(x, y, rounding): >
    all(out % size != 0 or out == size or (out == 2 * size and rounding == 'round_prefer_floor')
        for size, out in zip(shape(x)[2:], shape(y)[2:]))

ops:
  Resize:
    since: 10
    attrs: coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value mode nearest_mode
    const: roi scales sizes
    dynamic: static(y) and sizes is not None and static(x, 0, 1) and rank(x) < 5
  Upsample:
    since: 7
    dtypes: float32
    attrs: mode scales
    const: scales
  GridSample:
    dtypes: float32 float64
    attrs: align_corners mode padding_mode
  RoiAlign:
    dtypes: float32
    attrs: coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale
    dynamic: static(x)
  MaxRoiPool:
    dtypes: float32
    attrs: pooled_shape spatial_scale
  NonMaxSuppression:
    attrs: center_point_box
    const: max_output_boxes_per_class iou_threshold score_threshold
    dynamic: static(boxes) and static(scores)
  DepthToSpace SpaceToDepth:
    attrs: blocksize mode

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
    issue: https://github.com/apache/tvm/issues/19500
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
  resize-default-mode:
    ops: Resize
    reason: some importers need the mode to be given
    unless: given(y, 'mode')
    example: (float[1,1,2,2] x) => (y) <float[4] by = {1, 1, 2, 2}> { y = Resize(x, "", by) }
  resize-nearest-mode:
    ops: Resize
    reason: TVM ignores nearest_mode for asymmetric with a whole scale
    when: >-
      version >= 11 and [mode, coordinate_transformation_mode] == ['nearest', 'asymmetric']
      and nearest_mode != 'floor' and not floors_anyway(x, y, nearest_mode)
    example: >-
      (float[1,1,2,2] x) => (y) <float[4] by = {1, 1, 3, 3}> {
      y = Resize<mode = "nearest", coordinate_transformation_mode = "asymmetric",
      nearest_mode = "ceil">(x, "", by) }
    issue: https://github.com/apache/tvm/pull/16137
  resize-old-rounding:
    ops: Resize
    reason: the importer rounds down where this version rounds up
    unless: version >= 11 or mode != 'nearest' or min(flat(scales)) >= 1
    example: >-
      opset 10 (float[1,1,8,8] x) => (y) <float[4] by = {1, 1, 0.75, 0.75}> {
      y = Resize<mode = "nearest">(x, by) }
  upsample-default-mode:
    ops: Upsample
    reason: some importers need the mode to be given
    unless: given(y, 'mode')
    example: opset 9 (float[1,1,2,2] x) => (y) <float[4] by = {1, 1, 2, 2}> { y = Upsample(x, by) }
  upsample-interpolation:
    ops: Upsample
    reason: the importer only repeats the pixels of two spatial axes right
    unless: >-
      mode == 'nearest' and rank(x) == 4 and flat(scales)[:2] == [1, 1]
      and all(scale == int(scale) for scale in flat(scales))
    example: >-
      opset 9 (float[1,1,2,2] x) => (y) <float[4] by = {1, 2, 2, 2}> {
      y = Upsample<mode = "nearest">(x, by) }
  grid-sample-rank:
    ops: GridSample
    reason: the importer takes two spatial axes
    unless: rank(x) == 4
    example: opset 20 (float[1,1,4] x, float[1,3,1] grid) => (y) { y = GridSample(x, grid) }
  grid-sample-new-modes:
    ops: GridSample
    reason: the importer knows the modes by their names before opset 20
    unless: version < 20 or mode == 'nearest' or not given(y, 'mode')
    example: >-
      opset 20 (float[1,1,4,4] x, float[1,2,2,2] grid) => (y) {
      y = GridSample<mode = "linear">(x, grid) }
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
  roi-align-max:
    ops: RoiAlign
    reason: TVM takes another maximum than onnxruntime
    unless: mode == 'avg'
    example: >-
      (float[1,1,4,4] x) => (y) <float[1,4] box = {0.3, 0.3, 3, 3}, int64[1] at = {0}> {
      y = RoiAlign<mode = "max", sampling_ratio = 2>(x, box, at) }
  roi-align-half-pixel:
    ops: RoiAlign
    reason: the importer has no half_pixel regions
    unless: version < 16 or coordinate_transformation_mode != 'half_pixel'
    example: >-
      (float[1,1,4,4] x) => (y) <float[1,4] box = {1, 1, 3, 3}, int64[1] at = {0}> {
      y = RoiAlign(x, box, at) }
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
    reason: TVM counts max_output_boxes_per_class in int32, and takes 0 for no limit
    unless: >-
      max_output_boxes_per_class is not None and 0 < scalar(max_output_boxes_per_class) < 2 ** 31
    example: >-
      (float[1,2,4] boxes, float[1,1,2] x) => (y)
      <int64[1] most = {0}, float[1] iou = {0.4321}, float[1] least = {0}> {
      scores = Abs(x) y = NonMaxSuppression(boxes, scores, most, iou, least) }
  space-to-depth-mode:
    ops: SpaceToDepth
    reason: the importer ignores the mode
    unless: mode != 'CRD'
    example: opset 28 (float[1,2,2,2] x) => (y) { y = SpaceToDepth<blocksize = 2, mode = "CRD">(x) }
