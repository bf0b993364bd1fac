# The random ops are left out: the importer fixes the seed, so every run draws the same numbers.
ops:
  GatherElements:
    attrs: axis
    dynamic: true
    needs:
      the importer wraps negative indices by the wrong dim where the axis is negative: axis >= 0
      the importer needs indices as large as the data on the other axes: >
        all(i == axis or dim(x, i) == dim(indices, i) for i in range(rank(x)))
  GatherND:
    attrs: batch_dims
    dynamic: static(indices, -1)
    needs:
      the importer reads a negative index as it stands: nonnegative(indices)
      the importer needs at least one coordinate: dim(indices, -1) != 0
  Scatter ScatterElements:
    attrs: axis
    dynamic: true
    needs:
      the importer misplaces updates where the indices are smaller than the data: >
        all(i in (0, axis(x, axis)) or dim(x, i) == dim(indices, i) for i in range(rank(x)))
  Scatter: {dynamic: static(indices) and static(updates)}
  ScatterElements ScatterND:
    attrs: reduction
    needs:
      the importer refuses reduction="none": reduction != 'none' or not given(y, 'reduction')
      the importer has no mean: reduction != 'mean'
      the importer cannot reduce booleans: dtype(x) != 'bool' or reduction == 'none'
  ScatterND:
    dynamic: static(indices, -1) and rank(updates) >= 1
    needs:
      the importer takes int64 indices only: dtype(indices) == 'int64'
      the importer reads a negative index as it stands: nonnegative(indices)
      the importer needs at least one coordinate: dim(indices, -1) != 0
  TopK:
    since: 10
    attrs: axis largest sorted
    dtypes: floats int32 int64
    reads: K
    outputs: 2
    dynamic: true
    erases: not const(K) or erased(x)
    needs:
      the importer fails on largest=0: largest == 1
  OneHot:
    attrs: axis
    const: depth
    needs:
      the importer needs integer indices and depth: dtype(x) in ('int32', 'int64') and is_int(depth)
      the importer needs the depth as a scalar: rank(depth) == 0
  NonZero:
    dynamic: true
    erases: false
    needs:
      the importer takes one to five axes: 1 <= rank(x) <= 5
  Compress:
    attrs: axis
    dynamic: axis is not None or static(x)
    needs:
      the importer reads past the data where the condition is longer: >
        not static(x) or not static(condition) or size(condition) <= (size(x) if axis is None else dim(x, axis))
  Unique:
    attrs: axis sorted
    dtypes: float32 float64 int32 int64
    outputs: 4
    dynamic: axis is not None or static(x)
    needs:
      the importer compares single elements only: axis is None or rank(x) == 1
  Trilu:
    attrs: upper
    reads: k
    needs:
      the importer needs k as a scalar: len(inputs) == 1 or rank(k) == 0
  EyeLike:
    attrs: k dtype
    needs:
      the importer writes outside the result where the diagonal leaves it: >
        k >= 0 and dim(x, 0) + k <= dim(x, 1)
  CumSum: {attrs: exclusive reverse, const: axis, dynamic: not reverse}
  ReverseSequence:
    attrs: batch_axis time_axis
    needs:
      the importer needs both axes to be given: given(y, 'batch_axis') and given(y, 'time_axis')
  Dropout: {dynamic: true, through: 10, attrs: ratio}
