ops:
  BatchNormalization:
    since: 7
    attrs: epsilon momentum spatial training_mode
    dynamic: all(static(operand) for operand in inputs[1:]) and static(x, 1)
    needs:
      the importer computes the running statistics wrongly: not training_mode
      the importer ignores spatial: spatial != 0
      the importer needs a channel axis: rank(x) >= 2
      the importer needs one dtype throughout: all(dtype(operand) == dtype(x) for operand in inputs)
  InstanceNormalization:
    since: 6
    dtypes: floats -float16
    attrs: epsilon
    dynamic: static(x, 1) and static(scale) and static(B)
  LayerNormalization:
    attrs: axis epsilon stash_type
    dynamic: static(Scale) and static(B)
    needs:
      the importer takes the normalised axes from the rank of the scale: >-
        shape(Scale) == shape(x)[axis:] and (B is None or shape(B) == shape(Scale))
      TVM cannot reduce all axes here: rank(Scale) < rank(x)
      TVM computes this op in float32 at most: dtype(x) != 'float64'
  RMSNormalization:
    dtypes: floats -float64
    attrs: axis epsilon stash_type
    dynamic: static(scale)
    needs:
      TVM does not broadcast the scale: shape(scale) == shape(x)[axis:]
      TVM cannot reduce all axes here: rank(scale) < rank(x)
      the importer needs one dtype throughout: dtype(scale) == dtype(x)
  GroupNormalization:
    dtypes: float32
    attrs: epsilon num_groups stash_type
    dynamic: static(x, *range(1, rank(x))) and static(scale) and static(bias)
    needs:
      the importer takes only a stash_type of float: stash_type == 1
      TVM needs a spatial axis: rank(x) >= 3
  LRN:
    dtypes: float32
    attrs: alpha beta bias size
    dynamic: true
    needs:
      the importer takes one or two spatial axes: 3 <= rank(x) <= 4
      the importer pads wrongly for an even size: size % 2 == 1
