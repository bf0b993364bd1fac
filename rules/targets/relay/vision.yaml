ops:
  Resize:
    since: 10
    attrs: coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value mode nearest_mode
    const: roi scales sizes
    dynamic: static(y) and sizes is not None and static(x, 0, 1) and rank(x) < 5
    needs:
      the importer resizes one to three spatial axes: 3 <= rank(x) <= 5 and all(stretch(y, 'is_idle')[:2])
      the importer has no half_pixel_symmetric: coordinate_transformation_mode != 'half_pixel_symmetric'
      TVM samples by the ratio of the sizes, and not by the scale: all(stretch(y, 'follows_sizes')[2:])
      TVM divides by zero for align_corners on one pixel: >-
        coordinate_transformation_mode != 'align_corners' or min(shape(y)[2:]) > 1
      TVM crops right only two axes by linear interpolation: >-
        coordinate_transformation_mode != 'tf_crop_and_resize'
        or (rank(x) == 4 and mode == 'linear' and len(flat(roi)) == 8)
      TVM resizes this dtype by way of float32: >-
        dtype(x) in ['float32', 'float64'] or (mode == 'nearest' and bits(x) <= 16)
      some importers need the mode to be given: given(y, 'mode')
      TVM ignores nearest_mode for asymmetric with a whole scale: >-
        version < 11 or [mode, coordinate_transformation_mode] != ['nearest', 'asymmetric']
        or nearest_mode == 'floor'
        or all(out % size != 0 or out == size or (out == 2 * size and nearest_mode == 'round_prefer_floor')
               for size, out in zip(shape(x)[2:], shape(y)[2:]))
      the importer rounds down where this version rounds up: >-
        version >= 11 or mode != 'nearest' or min(flat(scales)) >= 1
  Upsample:
    since: 7
    dtypes: float32
    attrs: mode scales
    const: scales
    needs:
      some importers need the mode to be given: given(y, 'mode')
      the importer only repeats the pixels of two spatial axes right: >-
        mode == 'nearest' and rank(x) == 4 and flat(scales)[:2] == [1, 1]
        and all(scale == int(scale) for scale in flat(scales))
  GridSample:
    dtypes: float32 float64
    attrs: align_corners mode padding_mode
    needs:
      the importer takes two spatial axes: rank(x) == 4
      the importer knows the modes by their names before opset 20: >-
        version < 20 or mode == 'nearest' or not given(y, 'mode')
      TVM needs the grid in the dtype of the input: dtype(grid) == dtype(x)
      TVM divides by zero to reflect one pixel: >-
        padding_mode != 'reflection' or not align_corners or min(shape(x)[2:]) > 1
  RoiAlign:
    dtypes: float32
    attrs: coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale
    dynamic: static(x)
    needs:
      TVM takes another maximum than onnxruntime: mode == 'avg'
      the importer has no half_pixel regions: version < 16 or coordinate_transformation_mode != 'half_pixel'
  MaxRoiPool:
    dtypes: float32
    attrs: pooled_shape spatial_scale
  NonMaxSuppression:
    attrs: center_point_box
    const: max_output_boxes_per_class iou_threshold score_threshold
    needs:
      TVM also drops a box whose overlap equals iou_threshold: >-
        iou_threshold is not None
        and all(abs(near - int(near + 0.5)) > near * 2 ** -24
                for near in [scalar(iou_threshold) * count for count in range(1, 101)])
      TVM suppresses only boxes with a positive score: >-
        score_threshold is not None and scalar(score_threshold) >= 0
      TVM counts max_output_boxes_per_class in int32, and takes 0 for no limit: >-
        max_output_boxes_per_class is not None and 0 < scalar(max_output_boxes_per_class) < 2 ** 31
    dynamic: static(boxes) and static(scores)
  DepthToSpace SpaceToDepth:
    attrs: blocksize mode
  SpaceToDepth:
    needs:
      the importer ignores the mode: mode != 'CRD'
