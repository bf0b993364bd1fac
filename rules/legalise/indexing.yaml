version: 1
import: [../helpers/indices.yaml, ../helpers/precision.yaml]

rules:
  # Gathers and scatters
  - name: count-gather-elements-axis-from-front
    doc: Relay wraps negative indices by the size of axis 0 where the axis is negative.
    stage: legalise
    match: GatherElements(x, indices, axis=a)
    when: a < 0
    replace: GatherElements(x, indices, axis=axis(x, a))
    exactness: exact
    examples:
      fires:
        - '(float[1,3] x) => (y) <int64[1,2] i = {-1, 0}> { y = GatherElements<axis = -1>(x, i) }'
  - pass: tensors.indexing.gather-elements-from-flat

  - name: add-missing-coordinate
    doc: >
      An index with no coordinate stands for the whole tensor, which no importer expects. Give the data
      an axis of size 1 to index.
    stage: legalise
    match: (gather := GatherND(x, indices, batch_dims=first)) | (scatter := ScatterND(x, indices, _, **_))
    when: dim(indices, -1) == 0
    replace: |
      zeros = full([*shape(indices)[:-1], 1], 0, 'int64')
      y = remake(gather or scatter, Unsqueeze(x, [first or 0]), zeros)
      y if gather else Squeeze(y, [0])
    exactness: exact
    examples:
      fires:
        - 'opset 29 (float[3] x, float[2,3] u) => (y) <int64[2,0] i = {}> { y = ScatterND<reduction = "add">(x, i, u) }'

  - name: drop-no-reduction
    doc: Relay refuses reduction="none", though that is the default.
    stage: legalise
    match: y := ScatterElements|ScatterND(_, reduction='none', **_)
    when: given(y, 'reduction')
    replace: remake(y, reduction=None)
    exactness: exact
    examples:
      fires: ['(float[3,2] x, int64[1,2] i, float[1,2] u) => (y) { y = ScatterElements<reduction = "none">(x, i, u) }']

  - name: scatter-mean-as-sum
    doc: No importer has the reduction `mean`. Add up the updates, count them, and divide.
    stage: legalise
    match: y := ScatterElements|ScatterND(x, indices, updates, reduction='mean', **_)
    replace: |
      wide = wide_dtype(x)
      total = remake(y, cast(x, wide), indices, cast(updates, wide), reduction='add')
      count = remake(y, full(shape(x), 1, wide), indices, full(shape(updates), 1, wide), reduction='add')
      mean = total / count
      # Div rounds an integer towards zero, and the mean rounds it down.
      cast(mean if is_float(x) else mean - cast(total < mean * count, wide), x)
    exactness: close
    examples:
      fires:
        - 'opset 29 (float[3] x, int64[5] i, float[5] u) => (y) { y = ScatterElements<reduction = "mean">(x, i, u) }'
        - >
          opset 29 (int32[3] x, int64[5,1] i) => (y) <int32[5] u = {-9, 4, -7, 1, -2}> {
            y = ScatterND<reduction = "mean">(x, i, u) }

  - pass: tensors.indexing.scatter-elements-into-flat
  - pass: tensors.indexing.wrap-coordinates

  - name: count-scatter-coordinates
    doc: The importers need the number of coordinates of a ScatterND, which follows from the ranks.
    stage: legalise
    match: y := ScatterND(x, indices, updates, **_)
    when: not static(indices, -1) and 0 < rank(x) + rank(indices) - rank(updates) - 1 <= rank(x)
    replace: |
      count = rank(x) + rank(indices) - rank(updates) - 1
      remake(y, x, reshape(indices, [*shape(indices)[:-1], count]))
    exactness: exact
    examples:
      fires:
        - '(float[3,3,3] x, int64[1,n] i, float[1] u) => (y) <int64[1] a = {0}, int64[1] b = {3}, int64[1] c = {1}> { j = Slice(i, a, b, c) y = ScatterND(x, j, u) }'

  - name: align-scatter-updates
    doc: Relax has to be shown that the updates of a ScatterND fit the indices and the data. Say so by a Reshape.
    stage: legalise
    match: y := ScatterND(x, indices, updates, **_)
    when: has_defect(y, 'scatter-nd-unequal-dims')
    replace: remake(y, x, indices, reshape(updates, shape(indices)[:-1] + shape(x)[dim(indices, -1):]))
    exactness: exact
    examples:
      fires:
        - '(float[?,?] x, int64[?,1] i, float[?,?] u) => (y) { y = ScatterND<reduction = "add">(x, i, u) }'
      stays:
        - '(float[n,m] x, int64[k,1] i, float[k,m] u) => (y) { y = ScatterND(x, i, u) }'

  - name: align-gather-batches
    doc: Relax has to be shown that the indices of a GatherND have the batch dims of the data.
    stage: legalise
    match: y := GatherND(x, indices, batch_dims=batches)
    when: has_defect(y, 'gather-nd-unequal-batches')
    replace: remake(y, x, reshape(indices, shape(x)[:batches] + shape(indices)[batches:]))
    exactness: exact
    examples:
      fires:
        - '(float[?,3,2] x, int64[?,2,1] i) => (y) { y = GatherND<batch_dims = 1>(x, i) }'

  - name: scatter-one-update-as-a-list
    doc: With dynamic dims, Relay's VM fails on a ScatterND whose one update is a scalar.
    stage: legalise
    match: y := ScatterND(x, indices, update, **_)
    when: rank(update) == 0 and not static(x)
    replace: remake(y, x, Unsqueeze(indices, [0]), Unsqueeze(update, [0]))
    exactness: exact
    examples:
      fires:
        - '(float[n] x, float u) => (y) <int64[1] i = {0}> { v = Neg(u) y = ScatterND(x, i, v) }'

  - name: replace-scatter
    doc: ScatterElements is the later name of Scatter, and the importers get more of it right.
    stage: legalise
    match: Scatter(x, indices, updates, axis=a)
    replace: ScatterElements(x, indices, updates, axis=a)
    exactness: exact
    examples:
      fires:
        - 'opset 10 (float[3,n] x, int64[1,n] i, float[1,n] u) => (y) { y = Scatter(x, i, u) }'

  - name: reduce-booleans-as-integers
    doc: A scatter adds booleans as `or` and multiplies them as `and`, which TVM does not.
    stage: legalise
    match: y := ScatterElements|ScatterND(x, indices, updates, reduction=how, **rest)
    when: dtype(x) == 'bool' and how != 'none'
    replace: remake(y, cast(x, 'int32'), indices, cast(updates, 'int32')) > 0
    exactness: exact
    examples:
      fires:
        - '(bool[3] x, int64[5] i, bool[5] u) => (y) { y = ScatterElements<reduction = "add">(x, i, u) }'

  - name: reverse-sequence-by-gather
    doc: Relax has no ReverseSequence, and Relay fails on its defaults and on dynamic dims.
    stage: legalise
    match: ReverseSequence(x, lengths, time_axis=time, batch_axis=_)
    replace: |
      steps = Unsqueeze(ramp(dim(x, time)), [1 - time])
      ends = Unsqueeze(lengths, [time])
      places = Where(steps < ends, ends - steps - 1, steps)
      spread = Expand(Unsqueeze(places, range(2, rank(x))), shape(x)) if rank(x) > 2 else places
      GatherElements(x, spread, axis=time)
    exactness: exact
    examples:
      fires:
        - '(float[3,n,2] x, int64[n] lengths) => (y) { y = ReverseSequence(x, lengths) }'

  # Sorting and selecting
  - name: sort-top-k
    doc: Relax refuses sorted=0. That leaves the order open, so sorted results will do.
    stage: legalise
    match: y := TopK(x, k, sorted=0, **rest)
    replace: remake(y, sorted=None)
    exactness: assumed
    examples:
      fires:
        - '(float[4] x) => (v, i) <int64[1] k = {1}> { v, i = TopK<sorted = 0>(x, k) }'
  - pass: tensors.top_k.top-k-of-keys

  - name: non-zero-of-vector
    doc: Relay's NonZero takes one to five axes. Search the flattened tensor, and work out the places.
    stage: legalise
    match: NonZero(x)
    when: rank(x) == 0 or rank(x) > 5
    replace: |
      found = NonZero(reshape(x, [size(x)]))
      above = [found] + [found / prod(shape(x)[i:]) for i in reversed(range(1, rank(x)))]
      places = [a - b * n for a, b, n in zip(above, above[1:], reversed(shape(x)))] + above[-1:]
      Concat(*reversed(places), axis=0) if rank(x) else found
    exactness: exact
    examples:
      fires:
        - '(bool[2,1,2,1,3,2] x) => (y) { y = NonZero(x) }'

  - name: trim-compress-condition
    doc: The part of a condition that is longer than the data selects nothing, but TVM reads on.
    stage: legalise
    match: Compress(x, condition, axis=optional(a))
    when: size(condition) > (size(x) if a is None else dim(x, a))
    replace: Compress(x, slice(tensor(condition), 0, 0, size(x) if a is None else dim(x, a)), axis=a)
    exactness: exact
    examples:
      fires:
        - '(float[2,3] x, bool[4] c) => (y) { y = Compress<axis = 1>(x, c) }'
  - pass: tensors.unique.unique-of-plain-vector
  - pass: tensors.unique.unique-by-comparing-pairs

  # Masks
  - name: one-hot-by-comparison
    doc: The importers take few of OneHot's types. Compare the indices with 0, 1, ... instead.
    stage: legalise
    match: y := OneHot(indices, _, values, axis=a)
    replace: |
      along, depth = axis(y, a), dim(y, a)
      is_hot = Equal(Unsqueeze(wrapped(indices, depth), [along]), positions(depth, along, rank(y)))
      select(is_hot, Gather(values, 1), Gather(values, 0))
    exactness: exact
    examples:
      fires:
        - '(float[n,2] i, float[2] v) => (y) <float d = {3}> { y = OneHot<axis = 1>(i, d, v) }'
        - '(int64[3] i, int64[2] v) => (y) <int64[1] d = {2}> { y = OneHot(i, d, v) }'

  - name: trilu-by-mask
    doc: Relay cannot work out the shape of a dynamic Trilu. Compare rows with columns instead.
    stage: legalise
    match: Trilu(x, optional(k), upper=upper)
    replace: |
      rows, columns = positions(dim(x, -2), 0, 2), positions(dim(x, -1), 1, 2)
      diagonal = rows + k if k else rows
      select(columns < diagonal if upper else columns > diagonal, 0, x)
    exactness: exact
    examples:
      fires:
        - '(float[n,m] x) => (y) { y = Trilu<upper = 0>(x) }'
        - '(bool[2,3,3] x, int64[1] k) => (y) { y = Trilu(x, k) }'
      stays: ['(float[3,3] x) => (y) { y = Trilu(x) }']

  - name: eye-like-by-comparison
    doc: Relax cannot change the type, and Relay writes outside a result that the diagonal leaves.
    stage: legalise
    match: y := EyeLike(x, k=k, dtype=optional(_))
    replace: cast(Equal(Unsqueeze(ramp(dim(x, 0)) + k, [1]), ramp(dim(x, 1))), y)
    exactness: exact
    examples:
      fires:
        - '(int32[n,3] x) => (y) { y = EyeLike<k = -1, dtype = 1>(x) }'

  # Running totals
  - pass: tensors.cumulative.accumulate-along-every-axis

  - name: cum-sum-forwards
    doc: Relay cannot reverse a dynamic tensor for a CumSum. Reverse it by a Gather.
    stage: legalise
    match: y := CumSum(x, a, reverse=reverse, **_)
    when: reverse
    replace: |
      along = axis(x, scalar(a))
      backwards = Sub([dim(x, along) - 1], ramp(dim(x, along)))
      Gather(remake(y, Gather(x, backwards, axis=along), reverse=None), backwards, axis=along)
    exactness: exact
    examples:
      fires: ['(float[n,3] x) => (y) <int64 axis = {1}> { y = CumSum<reverse = 1>(x, axis) }']
      stays: ['(float[2,3] x) => (y) <int64 axis = {1}> { y = CumSum<reverse = 1>(x, axis) }']

  - pass: tensors.cumulative.unroll-cum-prod
  - pass: tensors.cumulative.log-cum-sum-exp-by-doubling

  - name: reduce-every-prefix
    doc: >
      Along a dynamic axis, mask out a prefix for each position and reduce them all at once. The work
      grows with the square of the length.
    stage: legalise
    match: y := CumProd|LogCumSumExp(x, axis=a, reverse=optional(reverse), exclusive=optional(exclusive))
    let: along = axis(x, scalar(a))
    when: not static(x, along)
    replace: |
      places = [positions(dim(x, along), i, rank(x) + 1) for i in (along, along + 1)]
      ends, terms = reversed(places) if reverse else places
      is_product = producer(y) == 'CumProd'
      is_left_out = terms >= ends if exclusive else terms > ends
      prefixes = Where(is_left_out, 1 if is_product else -inf, Unsqueeze(cast(x, wide_dtype(x)), [along]))
      cast(ReduceProd(prefixes, axes=[along + 1], keepdims=0) if is_product
           else ReduceLogSumExp(prefixes, axes=[along + 1], keepdims=0), x)
    exactness: close
    examples:
      fires:
        - 'opset 26 (float[n,2] x) => (y) <int64 a = {0}> { y = CumProd<exclusive = 1>(x, a) }'
        - 'opset 29 (float[2,n] x) => (y) { y = LogCumSumExp<axis = 1>(x) }'

  - pass: tensors.determinant.det-by-elimination
  - pass: tensors.bits.bit-cast-from-integers

  # Each chain goes from the smallest change to the costliest.
  - order: count-gather-elements-axis-from-front > gather-elements-from-flat
  - order: >
      count-scatter-coordinates > align-scatter-updates align-gather-batches
      > add-missing-coordinate > drop-no-reduction > scatter-mean-as-sum > scatter-elements-into-flat wrap-coordinates
      > scatter-one-update-as-a-list replace-scatter > reduce-booleans-as-integers
  - order: sort-top-k > top-k-of-keys
  - order: unique-of-plain-vector > unique-by-comparing-pairs
  - order: accumulate-along-every-axis > cum-sum-forwards unroll-cum-prod log-cum-sum-exp-by-doubling > reduce-every-prefix
