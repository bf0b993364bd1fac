version: 1
import: ../helpers/precision.yaml

rules:
  - name: reduce-nothing
    doc: The importers give their own start value, or fail, where there is nothing to reduce.
    match: >
      y := ReduceSum|ReduceL1|ReduceL2|ReduceSumSquare|ReduceProd|ReduceMax|ReduceMin|ReduceLogSum
         |ReduceLogSumExp|ReduceMean(x, **_)
    when: is_empty(x)
    replace: |
      op = producer(y)
      lowest_ops = ('ReduceMax', 'ReduceLogSum', 'ReduceLogSumExp')
      full(shape(y), lowest(y) if op in lowest_ops else highest(y) if op == 'ReduceMin' else int(op == 'ReduceProd'), y)
    exactness: exact
    stage: legalise
    examples:
      fires: ['(float[n,3] x) => (y) <int64[1] a = {1}> { e = Slice(x, a, a, a) y = ReduceMax(e, a) }']

  - name: reduce-no-axis
    doc: A reduction over no axis is its operand.
    match: y := ReduceSum|ReduceMean|ReduceProd|ReduceMax|ReduceMin|ReduceLogSumExp(x, **_)
    when: reduced(y) == []
    replace: x
    exactness: exact
    stage: legalise
    examples:
      fires: ['(float[2] x) => (y) { y = ReduceSum<noop_with_empty_axes = 1>(x) }']

  - name: spell-out-norms
    doc: Relay reads the axes of these ops only as an attribute. Each is a ReduceSum between two steps.
    match: y := ReduceL1|ReduceL2|ReduceSumSquare|ReduceLogSum(given, **how)
    replace: |
      op = producer(y)
      x = cast(given, 'float64') if is_int(y) and op in ('ReduceL2', 'ReduceLogSum') else given
      x = widened(x) if is_real(x) else x
      total = ReduceSum(Abs(x) if op == 'ReduceL1' else x if op == 'ReduceLogSum' else x * x, **how)
      cast(Sqrt(total) if op == 'ReduceL2' else Log(total) if op == 'ReduceLogSum' else total, y)
    exactness: close
    stage: legalise
    examples:
      fires: ['(float[2,3,2] x) => (y) <int64[2] a = {0, -1}> { y = ReduceL2<keepdims = 0>(x, a) }']

  - name: reduce-integers-as-floats
    doc: The importers have no integer mean or log of a sum.
    match: y := ReduceMean|ReduceLogSumExp(x, **how)
    when: is_int(x)
    replace: cast(remake(y, cast(x, 'float64')), y)
    exactness: close
    stage: legalise
    examples:
      fires: ['(int32[2,3] x) => (y) <int64[1] a = {1}> { y = ReduceMean(x, a) }']

  - name: reduce-axis-by-axis
    doc: Relay reads only the first of the axes of a reduction, where they are an input.
    match: y := ReduceSum|ReduceMean|ReduceProd|ReduceMax|ReduceMin|ReduceLogSumExp(x, axes, **_)
    when: len(flat(axes)) != 1
    replace: |
      last = reduced(y)[-1]
      (remake(y, axes=None, noop_with_empty_axes=None) if len(reduced(y)) == rank(x)
       else remake(y, remake(y, axes=[last]), axes=reduced(y)[:-1]))
    exactness: close
    stage: legalise
    examples:
      fires: ['(float[2,3,4] x) => (y) <int64[2] a = {-1, 1}> { y = ReduceMean<keepdims = 0>(x, a) }']

  - pass: tensors.reductions.reduce-along-given-axes

  - name: arg-axis-from-the-front
    doc: Before opset 11 Relax takes no negative axis here.
    match: y := ArgMax|ArgMin(x, axis=a, **_)
    when: a < 0
    replace: remake(y, axis=axis(x, a))
    exactness: exact
    stage: legalise
    examples:
      fires: ['opset 9 (float[2,3] x) => (y) { y = ArgMax<axis = -1>(x) }']

  - name: spell-out-log-softmax
    doc: Relay takes the log of a softmax, which is -inf for an entry far below the largest.
    match: LogSoftmax(narrow, axis=a)
    replace: |
      x = widened(narrow)
      shifted = x - ReduceMax(x, axes=[axis(x, a)])
      cast(shifted - Log(ReduceSum(Exp(shifted), axes=[axis(x, a)])), narrow)
    exactness: close
    stage: legalise
    examples:
      fires: ['(float[n,3] x) => (y) { y = LogSoftmax(x) }']

  - name: hardmax-by-argmax
    doc: The importers need static dims for Hardmax. Compare the ArgMax with a ramp.
    match: y := Hardmax(x, axis=a)
    replace: |
      places = reshape(ramp(dim(x, a)), [dim(x, a)] + [1] * (rank(x) - 1 - axis(x, a)))
      # ArgMax refuses an empty axis, so one that may be empty gets a last element that never wins.
      pads = [int(i == rank(x) + axis(x, a)) for i in range(2 * rank(x))]
      scores = x if static(x, a) else Pad(x, pads, tensor(-inf, x))
      cast(Equal(ArgMax(scores, axis=axis(x, a)), places), y)
    exactness: exact
    stage: legalise
    examples:
      fires: ['(float[2,n] x) => (y) { y = Hardmax(x) }']

  # A reduction that need not run comes first, and one that runs several times last.
  - order: reduce-nothing > reduce-no-axis spell-out-norms > reduce-integers-as-floats > reduce-axis-by-axis > reduce-along-given-axes
