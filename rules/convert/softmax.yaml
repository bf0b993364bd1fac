# Normal form: a softmax is one Softmax node.
- pass: nn.softmax.convert-custom-softmax

- name: fuse-softmax
  doc: exp(x) / sum(exp(x)) overflows to NaN on large logits; Softmax subtracts the maximum first.
  match: Div(e := Exp(x), total := ReduceSum(e, axes=optional(_), keepdims=1))
  when: len(reduced(total)) >= 1
  replace: |
    axes = reduced(total)
    order = [i for i in range(rank(x)) if i not in axes] + axes
    moved = transpose(x, order)
    flat = reshape(moved, [*shape(moved)[:-len(axes)], prod(shape(moved)[-len(axes):])])
    back = [i for _, i in sorted(zip(order, range(rank(x))))]
    (Softmax(x, axis=axes[0]) if len(axes) == 1 and version(e) >= 13
     else transpose(reshape(Softmax(flat, axis=-1), shape(moved)), back))
  exactness: close
  hazard: true
  examples:
    fires:
      - 'opset 11 (float[2,5] x) => (y) { e = Exp(x) s = ReduceSum<axes = [1]>(e) y = Div(e, s) }'
      - 'opset 11 (float[n,3,4] x) => (y) { e = Exp(x) s = ReduceSum<axes = [1]>(e) y = Div(e, s) }'
      - '(float[2,3,4] x) => (y) <int64[2] a = {0, 2}> { e = Exp(x) s = ReduceSum(e, a) y = Div(e, s) }'
    stays:
      - '(float[3,3] x) => (y) <int64[1] a = {1}> { e = Exp(x) s = ReduceSum<keepdims = 0>(e, a) y = Div(e, s) }'

- name: share-exp-of-softmax
  doc: The same, where the exporter wrote exp(x) twice.
  match: Div(e := Exp(x), ReduceSum(again := Exp(x), **how))
  when: e is not again
  replace: Div(e, ReduceSum(e, **how))
  exactness: exact
  examples:
    fires:
      - '(float[2,5] x) => (y) <int64[1] a = {1}> { e = Exp(x) f = Exp(x) s = ReduceSum(f, a) y = Div(e, s) }'

- name: keep-dims-of-softmax-sum
  doc: The same, where the sum drops its axes and an Unsqueeze or a Reshape puts them back.
  match: Div(e := Exp(x), back := Unsqueeze|Reshape(total := ReduceSum(e, axes=optional(_), keepdims=0), **_))
  when: shape(back) == [1 if i in reduced(total) else d for i, d in enumerate(shape(x))]
  replace: Div(e, ReduceSum(e, axes=reduced(total), keepdims=1))
  exactness: exact
  examples:
    fires:
      - '(float[2,5] x) => (y) <int64[1] a = {1}> { e = Exp(x) s = ReduceSum<keepdims = 0>(e, a) u = Unsqueeze(s, a) y = Div(e, u) }'

- name: keep-leading-dims-of-softmax-sum
  doc: The same, where the sum drops leading axes, which broadcasting puts back.
  match: Div(e := Exp(x), total := ReduceSum(e, axes=optional(_), keepdims=0))
  when: len(reduced(total)) >= 1 and reduced(total) == range(len(reduced(total)))
  replace: Div(e, ReduceSum(e, axes=reduced(total), keepdims=1))
  exactness: exact
  examples:
    fires: ['(float[5] x) => (y) { e = Exp(x) s = ReduceSum<keepdims = 0>(e) y = Div(e, s) }']

- name: divide-in-softmax
  doc: The same, where exp(x) is multiplied by the reciprocal of the sum.
  match: Mul(e := Exp(_), Reciprocal(total := ReduceSum(e, **_)))
  replace: Div(e, total)
  exactness: close
  examples:
    fires:
      - '(float[2,5] x) => (y) <int64[1] a = {1}> { e = Exp(x) s = ReduceSum(e, a) r = Reciprocal(s) y = Mul(r, e) }'

- order: fuse-softmax > share-exp-of-softmax > keep-leading-dims-of-softmax-sum
