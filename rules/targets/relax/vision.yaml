ops:
  Resize:
    since: 11
    attrs: coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value mode nearest_mode
    const: roi scales sizes
    dynamic: static(y, *range(2, rank(y))) and (sizes is not None or static(x, *range(2, rank(x))))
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
      the importer refuses an empty scales beside the sizes: scales is None or sizes is None
  GridSample:
    dtypes: float32 float64
    attrs: align_corners mode padding_mode
    dynamic: true
    needs:
      the importer takes two or three spatial axes: 4 <= rank(x) <= 5
      TVM has no cubic mode for three axes: rank(x) == 4 or mode != 'cubic'
      TVM needs the grid in the dtype of the input: dtype(grid) == dtype(x)
      TVM divides by zero to reflect one pixel: >-
        padding_mode != 'reflection' or not align_corners or min(shape(x)[2:]) > 1
  AffineGrid:
    attrs: align_corners
    const: size
    needs:
      TVM divides by zero for align_corners on one pixel: not align_corners or min(flat(size)[2:]) > 1
  RoiAlign:
    dtypes: float32 float64
    attrs: coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale
    dynamic: true
    needs:
      TVM takes another maximum than onnxruntime: mode == 'avg'
      the importer shifts a half_pixel region before it scales it: >-
        version < 16 or coordinate_transformation_mode != 'half_pixel' or spatial_scale == 1
  MaxRoiPool:
    dtypes: float32 float64
    attrs: pooled_shape spatial_scale
    dynamic: true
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
      TVM sets memory aside for max_output_boxes_per_class: >-
        max_output_boxes_per_class is not None and 0 < scalar(max_output_boxes_per_class) <= 2 ** 20
    dynamic: true
  DepthToSpace SpaceToDepth:
    attrs: blocksize mode
    dynamic: true
  SpaceToDepth:
    needs:
      the importer ignores the mode: mode != 'CRD'
