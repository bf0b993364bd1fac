# Normal form: a convolution holds its own padding, and the constant scale and shift that follow it.
- pass: nn.channels.fold-batch-norm
- pass: nn.channels.fold-channel-constant

- name: drop-idle-pad
  doc: A Pad of no width does nothing.
  stage: simplify
  match: y := Pad(x, **_)
  when: all(pair == [0, 0] for pair in widths(y))
  replace: x
  exactness: exact
  examples:
    fires: ['(float[2] x) => (y) <int64[2] p = {0, 0}> { q = Pad(x, p) y = Neg(q) }']
    stays: ['(float[2] x) => (y) <int64[2] p = {1, -1}> { q = Pad(x, p) y = Neg(q) }']

- name: drop-idle-resize
  doc: A Resize by a scale of one does nothing, unless it crops or shifts.
  stage: simplify
  match: y := Resize|Upsample(x, **_)
  when: all(stretch(y, 'is_idle')) and all(stretch(y, 'follows_sizes'))
  replace: x
  exactness: exact
  examples:
    fires: ['(float[2,3] x) => (y) <int64[2] s = {2, 3}> { r = Resize(x, , , s) y = Neg(r) }']
    stays: ['(float[3] x) => (y) <float[1] s = {1.4}> { r = Resize<mode = "linear">(x, , s) y = Neg(r) }']

- name: drop-idle-pool
  doc: A pool over one element at every position does nothing.
  stage: simplify
  match: y := MaxPool|AveragePool(x, **_)
  when:
    - window(y, 'kernel') + window(y, 'stride') == [1] * 2 * (rank(x) - 2)
    - shape(y) == shape(x)
  replace: x
  exactness: exact
  examples:
    fires: ['(float[1,1,3] x) => (y) { p = MaxPool<kernel_shape = [1]>(x) y = Neg(p) }']
    stays: ['(float[1,1,3] x) => (y) { p = MaxPool<kernel_shape = [1], strides = [2]>(x) y = Neg(p) }']

- name: drop-idle-global-pool
  doc: The same, for a global pool over one element.
  stage: simplify
  match: y := GlobalMaxPool|GlobalAveragePool(x)
  when: shape(y) == shape(x)
  replace: x
  exactness: exact
  examples:
    fires: ['(float[1,2,1,1] x) => (y) { p = GlobalAveragePool(x) y = Neg(p) }']

- name: fold-pad-into-conv
  doc: A convolution can pad its spatial axes with zeros by itself.
  stage: simplify
  match: y := Conv(p := Pad(x, pads=const(_), constant_value=optional(fill, 0), axes=optional(_)), *_, auto_pad=how, **_)
  when:
    - scalar(fill) == 0 and how in ['NOTSET', 'VALID']
    - widths(p)[:2] == [[0, 0], [0, 0]] and min(min(pair) for pair in widths(p)) >= 0
  replace: |
    own = window(y, 'before') + window(y, 'after')
    more = [pair[0] for pair in widths(p)[2:]] + [pair[1] for pair in widths(p)[2:]]
    remake(y, x, auto_pad=None, pads=[a + b for a, b in zip(own, more)])
  exactness: close
  examples:
    fires:
      - '(float[1,1,3] x, float[1,1,2] w) => (y) <int64[6] p = {0, 0, 1, 0, 0, 2}> { q = Pad(x, p) y = Conv<pads = [1, 0]>(q, w) }'
    stays:
      - '(float[1,1,3] x, float[1,1,2] w) => (y) <int64[6] p = {0, 0, 1, 0, 0, 2}> { q = Pad<mode = "edge">(x, p) y = Conv(q, w) }'
      - '(float[1,1,3] x, float[1,1,2] w) => (y) <int64[6] p = {0, 0, 1, 0, 0, 2}, float v = {1}> { q = Pad(x, p, v) y = Conv(q, w) }'

- name: fold-pad-into-average-pool
  doc: >
    An AveragePool can pad with zeros by itself, if it counts them. A MaxPool cannot: it ignores
    its padding, where a zero may be the maximum.
  stage: simplify
  match: >
    y := AveragePool(p := Pad(x, pads=const(_), constant_value=optional(fill, 0), axes=optional(_)),
                     auto_pad=how, ceil_mode=0, count_include_pad=counts, **_)
  when:
    - scalar(fill) == 0 and how in ['NOTSET', 'VALID'] and version(y) >= 7
    - widths(p)[:2] == [[0, 0], [0, 0]] and min(min(pair) for pair in widths(p)) >= 0
    - counts or max(window(y, 'before') + window(y, 'after')) == 0
    - >
      all(max(before + pair[0], after + pair[1]) < kernel for before, after, kernel, pair
          in zip(window(y, 'before'), window(y, 'after'), window(y, 'kernel'), widths(p)[2:]))
  replace: |
    own = window(y, 'before') + window(y, 'after')
    more = [pair[0] for pair in widths(p)[2:]] + [pair[1] for pair in widths(p)[2:]]
    remake(y, x, auto_pad=None, count_include_pad=1, pads=[a + b for a, b in zip(own, more)])
  exactness: close
  examples:
    fires:
      - '(float[1,1,3,3] x) => (y) <int64[8] p = {0, 0, 1, 1, 0, 0, 0, 1}> { q = Pad(x, p) y = AveragePool<kernel_shape = [2, 2]>(q) }'
    stays:
      - '(float[1,1,3,3] x) => (y) <int64[8] p = {0, 0, 1, 0, 0, 0, 0, 0}> { q = Pad(x, p) y = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(q) }'

- order: drop-idle-pool > fold-pad-into-average-pool
