# What mostly earlier releases of Relax get wrong. Most rules here answer one defect, by its id.
- pass: general.constant_operands.keep-constants-from-importer
- pass: dynamic.ranges.make-dims-by-expand
- pass: dynamic.ranges.range-by-counting

- name: sum-by-add
  doc: Relax has no Sum of some dynamic dims, and before 0.27 of any. Relay merges the constants in one.
  stage: legalise
  match: y := Sum(a, b, *rest)
  when: has_defect(y, 'variadic-dynamic-dims', 'variadic-compound-dims', 'copy-with-summed-dim', 'merged-terms')
  replace: a + b if rest == [] else Sum(a + b, *rest)
  exactness: exact
  examples:
    fires: ['target relax-0.26 (float[n] a, float[n] b, float c) => (y) { y = Sum(a, b, c) }']
    stays: ['target relax (float[n] a, float[n] b, float c) => (y) { y = Sum(a, b, c) }']

- name: min-by-where
  doc: Relax has no Min of some dynamic dims, and before 0.27 of any.
  stage: legalise
  match: y := Min(a, b, *rest)
  when: has_defect(y, 'variadic-dynamic-dims', 'variadic-compound-dims', 'copy-with-summed-dim')
  replace: |
    least = Where((a < b) | IsNaN(a) if is_float(a) else a < b, a, b)
    least if rest == [] else Min(least, *rest)
  exactness: exact
  examples:
    fires:
      - 'target relax-0.26 (float[n] a, float[n] b) => (y) { r = Sqrt(a) y = Min(r, b, a) }'
      - 'target relax-0.26 (int32[n] a, int32 b) => (y) { y = Min(a, b) }'

- name: max-by-where
  doc: Relax has no Max of some dynamic dims, and before 0.27 of any.
  stage: legalise
  match: y := Max(a, b, *rest)
  when: has_defect(y, 'variadic-dynamic-dims', 'variadic-compound-dims', 'copy-with-summed-dim')
  replace: |
    most = Where((a > b) | IsNaN(a) if is_float(a) else a > b, a, b)
    most if rest == [] else Max(most, *rest)
  exactness: exact
  examples:
    fires:
      - 'target relax-0.26 (float[n] a, float[n] b) => (y) { r = Sqrt(a) y = Max(b, r, a) }'
      - 'target relax-0.26 (int32[n] a, int32 b) => (y) { y = Max(a, b) }'

- name: wrap-element-indices
  doc: Before 0.27, Relax reads outside the tensor at a negative index of a GatherElements.
  stage: legalise
  match: y := GatherElements(x, i, axis=a)
  when: has_defect(y, 'negative-indices')
  replace: GatherElements(x, Where(i < 0, i + dim(x, a), i), axis=a)
  exactness: exact
  examples:
    fires:
      - >-
        target relax-0.26 (float[2,n] x, int32[2,4] i) => (y) {
        back = Neg(i) y = GatherElements<axis = 1>(x, back) }

- name: unsqueeze-before-expand
  doc: Relax 0.25 leaves out the leading axes of an Expand that repeats nothing.
  stage: legalise
  match: y := Expand(x, to)
  when: has_defect(y, 'expand-leading-ones')
  replace: Expand(Unsqueeze(x, range(rank(y) - rank(x))), to)
  exactness: exact
  examples:
    fires: ['target relax-0.25 (float[n] x, float[1,n] z) => (y) { s = Shape(z) y = Expand(x, s) }']

- name: tile-to-nothing
  doc: Relax 0.25 fails to fill a tensor with no elements, but repeats a number 0 times.
  stage: legalise
  match: y := ConstantOfShape(to, **_)
  when: has_defect(y, 'fill-empty') and static(y)
  replace: Tile(constant([1] * rank(y), 0, y), shape(y))
  exactness: exact
  examples:
    fires: ['target relax-0.25 (float[2,3,4] x) => (y) <int64[1] a = {1}> { y = Slice(x, a, a, a) }']

- name: widen-top-k-indices
  doc: Relax 0.25 gives the indices of a TopK as int32. Say that they are, and cast them back.
  stage: legalise
  match: y := TopK(x, k, **_)
  when: has_defect(y, 'top-k-narrow-indices')
  replace: |
    found = remake(y)
    [found[0], Cast(Cast(found[1], to='int32'), to='int64')]
  exactness: exact
  examples:
    fires: ['target relax-0.25 (float[4] x) => (v, i) <int64[1] k = {2}> { v, i = TopK(x, k) }']

- name: give-suppression-scalar-limits
  doc: Relax 0.25 converts the limits of a NonMaxSuppression in a way that numpy allows for scalars only.
  stage: legalise
  match: y := NonMaxSuppression(boxes, scores, *limits, **_)
  when: has_defect(y, 'nms-vector-limits')
  replace: remake(y, boxes, scores, *[reshape(limit, []) for limit in limits])
  exactness: exact
  examples:
    fires:
      - >-
        target relax-0.25 (float[1,6,4] boxes, float[1,1,6] scores) => (y)
        <int64[1] most = {2}, float[1] iou = {0.4321}, float[1] least = {0}> {
        y = NonMaxSuppression(boxes, scores, most, iou, least) }

- order: keep-constants-from-importer > make-dims-by-expand > sum-by-add min-by-where max-by-where unsqueeze-before-expand tile-to-nothing
