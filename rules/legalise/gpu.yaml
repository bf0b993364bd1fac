version: 1
doc: Each rule is for one defect of `relax-cuda`. Their order is in sets/default.yaml.
import: ../helpers/precision.yaml
rules:
- pass: nn.gpu.end-product-kernel
- pass: nn.gpu.sum-by-matmul
- pass: nn.gpu.convolve-one-more-pixel
- pass: nn.gpu.conv-by-matmul

- name: leaky-relu-by-max
  doc: A Max can stay in the kernel of a convolution on a GPU, where LeakyRelu cannot.
  stage: cut
  match: y := LeakyRelu(x, alpha=slope)
  when: has_corner(y, 'cuda-epilogue') and 0 < slope < 1
  replace: Max(x, x * slope)
  exactness: exact
  examples:
    fires: ['target relax-cuda (float[2,3] a, float[3,4] w) => (y) { p = MatMul(a, w) y = LeakyRelu(p) }']

- name: outer-product-by-mul
  doc: On a GPU, TVM fails on a batch of products with nothing to sum.
  stage: legalise
  match: y := MatMul(a, b)
  when: has_defect(y, 'cuda-outer-product')
  replace: >-
    reshape((a if rank(a) > 1 else Unsqueeze(a, [0])) * (b if rank(b) > 1 else Unsqueeze(b, [1])), shape(y))
  exactness: close
  examples:
    fires: ['target relax-cuda (float[3,1,1] a, float[3,1,4] b) => (y) { y = MatMul(a, b) }']

- name: double-single-column
  doc: On a GPU, TVM fails on a batch of matrices times one column. A second column costs little.
  stage: legalise
  match: y := MatMul(a, b)
  when: has_defect(y, 'cuda-batched-column')
  replace: |
    column = b if rank(b) > 1 else Unsqueeze(b, [1])
    Gather(MatMul(a, Concat(column, column, axis=-1)), [1] if rank(b) > 1 else 1, axis=-1)
  exactness: close
  examples:
    fires: ['target relax-cuda (float[4,5,3] a, float[4,3,1] b) => (y) { y = MatMul(a, b) }']

- name: keep-axes-of-whole-mean
  doc: On a GPU, TVM fails on a mean that is a scalar.
  stage: legalise
  match: y := ReduceMean(x, **_)
  when: has_defect(y, 'cuda-scalar-mean')
  replace: Gather(remake(y, reshape(x, [size(x)]), axes=[0], keepdims=1), 0)
  exactness: close
  examples:
    fires: ['target relax-cuda (float[3,2] x) => (y) { y = ReduceMean<keepdims = 0>(x) }']

- name: lower-log-sum-exp
  doc: On a GPU, TVM fails on the sum inside its ReduceLogSumExp, which no rule could reach there.
  stage: legalise
  match: y := ReduceLogSumExp(x, **_)
  when: has_defect(y, 'cuda-log-sum-exp')
  replace: log_sum_exp(x, y)
  exactness: close
  examples:
    fires: ['target relax-cuda (float[3,2,2] x) => (y) <int64[1] a = {1}> { y = ReduceLogSumExp(x, a) }']

# TVM compiles with --use_fast_math, which float64 escapes.
- name: multiply-out-float-power
  doc: On a GPU, TVM's power of a negative number is NaN.
  stage: legalise
  match: y := Pow(x, const(e))
  when: has_defect(y, 'cuda-power') and shape(x) == shape(y) and scalar(e) in (2, 3, 4)
  replace: |
    square = x * x
    square if scalar(e) == 2 else square * (x if scalar(e) == 3 else square)
  exactness: close
  examples:
    fires: ['target relax-cuda (float[3] x) => (y) <float e = {3}> { y = Pow(x, e) }']

- name: power-in-float64
  doc: On a GPU, TVM's power of a negative number is NaN, and so is zero to the power of zero.
  stage: legalise
  match: y := Pow(x, e)
  when: has_defect(y, 'cuda-power')
  replace: cast(Pow(cast(x, 'float64'), cast(e, 'float64')), y)
  exactness: close
  examples:
    fires: ['target relax-cuda (float[3] x) => (y) <float e = {-2}> { y = Pow(x, e) }']

- name: divide-exactly-before-rounding
  doc: On a GPU, TVM multiplies by the reciprocal, so a whole quotient can be rounded the wrong way.
  stage: legalise
  match: y := Floor|Ceil|Cast(Div(a, b), **_)
  when: has_defect(y, 'cuda-rounded-quotient')
  replace: remake(y, cast(cast(a, 'float64') / cast(b, 'float64'), a))
  exactness: exact
  examples:
    fires: ['target relax-cuda (float[3] a, float[3] b) => (y) { q = Div(a, b) y = Floor(q) }']

- name: tanh-by-exp
  doc: On a GPU, TVM's tanh has 11 good bits. Near zero, where the quotient would lose more, use the series.
  stage: legalise
  match: y := Tanh(x)
  when: has_defect(y, 'cuda-tanh')
  replace: |
    near = Clip(x, -0.25, 0.25)
    square = near * near
    series = near + near * square * (-1 / 3 + square * (2 / 15 - square * (17 / 315)))
    Where(Abs(x) < 0.25, series, 1 - 2 / (Exp(x * 2) + 1))
  exactness: close
  examples:
    fires: ['target relax-cuda (float[8] x) => (y) { y = Tanh(x) }']

- name: gelu-by-sigmoid
  doc: On a GPU, TVM's tanh has 11 good bits; `(1 + tanh(u)) / 2` is the sigmoid of `2u`.
  stage: legalise
  match: y := Gelu(x, approximate='tanh')
  when: has_defect(y, 'cuda-tanh-in-gelu')
  replace: x * Sigmoid(x * (x * x * (0.044715 * sqrt(8 / pi)) + sqrt(8 / pi)))
  exactness: close
  examples:
    fires: ['target relax-cuda opset 20 (float[8] x) => (y) { y = Gelu<approximate = "tanh">(x) }']

- name: remainder-in-float32
  doc: TVM has no remainder of float16 on a GPU.
  stage: legalise
  match: y := Mod(a, b, **_)
  when: has_defect(y, 'cuda-half-remainder')
  replace: cast(remake(y, cast(a, 'float32'), cast(b, 'float32')), y)
  exactness: exact
  examples:
    fires: ['target relax-cuda (float16[3] a, float16[3] b) => (y) { y = Mod<fmod = 1>(a, b) }']
