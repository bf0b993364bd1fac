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
- pass: tensors.indexing.add-missing-coordinate
- pass: tensors.indexing.drop-no-reduction
- pass: tensors.indexing.scatter-mean-as-sum
- pass: tensors.indexing.scatter-elements-into-flat
- pass: tensors.indexing.wrap-coordinates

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
- pass: tensors.masks.one-hot-by-comparison
- pass: tensors.masks.trilu-by-mask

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
- pass: tensors.cumulative.cum-sum-forwards
- pass: tensors.cumulative.unroll-cum-prod
- pass: tensors.cumulative.log-cum-sum-exp-by-doubling
- pass: tensors.cumulative.reduce-every-prefix

- pass: tensors.determinant.det-by-elimination
- pass: tensors.bits.bit-cast-from-integers

# Each chain goes from the smallest change to the costliest.
- order: count-gather-elements-axis-from-front > gather-elements-from-flat
- order: >
    add-missing-coordinate > drop-no-reduction > scatter-mean-as-sum > scatter-elements-into-flat wrap-coordinates
    > scatter-one-update-as-a-list replace-scatter > reduce-booleans-as-integers
- order: sort-top-k > top-k-of-keys
- order: unique-of-plain-vector > unique-by-comparing-pairs
- order: accumulate-along-every-axis > cum-sum-forwards unroll-cum-prod log-cum-sum-exp-by-doubling > reduce-every-prefix
