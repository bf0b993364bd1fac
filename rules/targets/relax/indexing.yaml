ops:
  GatherElements: {attrs: axis, dynamic: true}
  GatherND:
    attrs: batch_dims
    dynamic: >
      static(indices, -1) and shape(x)[:batch_dims] == shape(indices)[:batch_dims]
    needs:
      the importer takes int64 indices only: dtype(indices) == 'int64'
      the importer needs at least one coordinate: dim(indices, -1) != 0
  Scatter ScatterElements:
    attrs: axis
    dynamic: true
    needs:
      the importer misplaces updates where the indices are smaller than the data: >
        all(i in (0, axis(x, axis)) or dim(x, i) == dim(indices, i) for i in range(rank(x)))
  Scatter:
    through: 9
    dynamic: shape(x) == shape(indices)
    needs:
      the importer reads a negative index as it stands: shape(x) == shape(indices) or nonnegative(indices)
  ScatterElements ScatterND:
    attrs: reduction
    needs:
      the importer has no mean: reduction != 'mean'
      the importer cannot reduce booleans: dtype(x) != 'bool' or reduction == 'none'
  ScatterND:
    dynamic: >
      static(indices, -1) and shape(updates) == shape(indices)[:-1] + shape(x)[dim(indices, -1):]
    needs:
      the importer needs at least one coordinate: dim(indices, -1) != 0
  TopK:
    attrs: axis k largest sorted
    dtypes: floats int32 int64
    const: K
    outputs: 2
    dynamic: true
    needs:
      the importer refuses sorted=0: sorted == 1
      the importer reads k as an attribute at this version: version != 10
  OneHot:
    attrs: axis
    dtypes: int32 int64
    const: depth values
    dynamic: true
    needs:
      the importer needs the depth as an integer scalar: is_int(depth) and rank(depth) == 0
      the importer loses the type of the values: dtype(values) in ('float64', 'int64')
  NonZero: {dynamic: true}
  Compress:
    attrs: axis
    dynamic: true
    needs:
      the importer reads past the data where the condition is longer: >
        not static(x) or not static(condition) or size(condition) <= (size(x) if axis is None else dim(x, axis))
  Unique:
    attrs: axis sorted
    outputs: 4
    dynamic: true
    needs:
      the importer does not flatten the inverse indices: len(outputs) < 3 or axis is not None or rank(x) == 1
  Trilu:
    attrs: upper
    reads: k
    dynamic: true
    empty: const(k)
  EyeLike:
    attrs: k dtype
    dynamic: true
    needs:
      the importer cannot change the type: dtype(x) == dtype(y)
  CumSum: {attrs: exclusive reverse, const: axis, dynamic: true}
  Dropout:
    attrs: ratio seed
    const: ratio
    dynamic: true
    needs:
      the importer never drops anything: training_mode is None

hints:
  TopK: export the model with a constant k
