version: 1
doc: >
  Opt in with `--rules default,strict`. Where ONNX leaves room and TVM parts from onnxruntime, follow
  onnxruntime, at a price in speed.
rules:
  - pass: strict.half_precision.sum-float16-in-float32

  - name: keep-nan-through-relu
    doc: TVM's Relu turns NaN into 0, and so hides it.
    match: Relu(x)
    when: is_float(x)
    replace: Where(x < 0, 0, x)
    exactness: exact
    examples:
      fires: ['(float[6] x) => (y) { r = Sqrt(x) y = Relu(r) }']

  - name: keep-nan-through-min-and-max
    doc: TVM's Min and Max give the other operand where one is NaN.
    match: y := Min|Max(a, b, *rest)
    when: is_float(a)
    replace: |
      is_min = producer(y) == 'Min'
      first = Where((a < b if is_min else a > b) | IsNaN(cast(a, 'float32')), a, b)
      first if rest == [] else Min(first, *rest) if is_min else Max(first, *rest)
    exactness: exact
    examples:
      fires: ['(float[6] x, float[6] z) => (y) { r = Sqrt(x) y = Max(z, r, x) }']

  - name: keep-nan-through-clip
    doc: TVM's Clip turns NaN into a bound.
    match: Clip(x, min=optional(low), max=optional(high))
    when: is_float(x)
    replace: |
      raised = x if low is None else Where(x < low, low, x)
      raised if high is None else Where(raised > high, high, raised)
    exactness: exact
    examples:
      fires: ['(float[6] x) => (y) <float a = {0.5}, float b = {0.9}> { r = Sqrt(x) y = Clip(r, a, b) }']

  - name: keep-nan-through-hard-sigmoid
    doc: TVM clips here, and so turns NaN into 1.
    match: HardSigmoid(x, alpha=alpha, beta=beta)
    replace: |
      line = x * alpha + beta
      Where(line < 0, 0, Where(line > 1, 1, line))
    exactness: close
    examples:
      fires: ['(float[6] x) => (y) { r = Sqrt(x) y = HardSigmoid(r) }']

  - name: keep-nan-through-elu
    doc: TVM builds Elu and Selu from Relus, and so turns NaN into 0.
    match: y := Elu|Selu(x, alpha=alpha, gamma=optional(gamma, 1.0))
    replace: Where(x < 0, (Exp(x) - 1) * alpha, x) * gamma
    exactness: close
    examples:
      fires: ['(float[6] x) => (y) { r = Log(x) y = Selu(r) }']

  - name: keep-nan-through-sign
    doc: TVM's Sign of NaN is 0.
    match: Sign(x)
    when: is_float(x)
    replace: Where(x > 0, 1, Where(x < 0, -1, x))
    exactness: exact
    examples:
      fires: ['(float[6] x) => (y) { r = Log(x) y = Sign(r) }']

  - name: keep-nan-through-not
    doc: TVM turns `not a < b` into `a >= b`, which is false for NaN as well.
    match: Not(test := Less|LessOrEqual|Greater|GreaterOrEqual|Equal(a, _))
    when: is_float(a)
    replace: Equal(cast(test, 'int32'), 0)
    exactness: exact
    examples:
      fires: ['(float[6] x) => (y) { r = Sqrt(x) t = Less(r, x) y = Not(t) }']

  - name: round-exactly
    doc: Relay's Round adds 0.5, which is off just below a half and past 2^23, and makes NaN of infinity.
    match: Round(x)
    replace: |
      low = Floor(x)
      rest = x - low
      is_odd = low - Floor(low * 0.5) * 2 > 0
      Where((rest > 0.5) | (rest >= 0.5) & is_odd, low + 1, low)
    exactness: exact
    examples:
      fires: ['(float[6] x) => (y) <float h = {0.5}> { f = Floor(x) t = Add(f, h) y = Round(t) }']

  - pass: strict.infinities.keep-infinite-extremes
