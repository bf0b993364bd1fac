# The fused ops of onnxruntime. The importers ignore a node's domain and read only some of these,
# in part, so all are spelled out. A rule declines an operand that it does not know.
- name: lower-microsoft-gelu
  doc: Spell out Gelu with Erf, which every opset from 9 on has.
  stage: legalise
  match: com.microsoft.Gelu(x)
  replace: |
    wide = cast(x, 'float32') if bits(x) < 32 else x
    cast(wide * 0.5 * (Erf(wide * sqrt(0.5)) + 1), x)
  exactness: close
  examples:
    fires: ['(float[n,3] x) => (y) { y = com.microsoft.Gelu(x) }']

- name: lower-bias-gelu
  doc: Add the bias first.
  stage: legalise
  match: com.microsoft.BiasGelu(x, bias)
  replace: com.microsoft.Gelu(x + bias)
  exactness: close
  examples:
    fires: ['(float[n,3] x, float[3] c) => (y) { y = com.microsoft.BiasGelu(x, c) }']

- name: lower-fast-gelu
  doc: Spell out the bias, and the approximation of Gelu by Tanh.
  stage: legalise
  match: com.microsoft.FastGelu(x, optional(bias))
  replace: |
    total = x if bias is None else x + bias
    wide = cast(total, 'float32') if bits(x) < 32 else total
    slope = wide * wide * (0.044715 * sqrt(2 / pi)) + sqrt(2 / pi)
    cast(wide * 0.5 * (Tanh(wide * slope) + 1), x)
  exactness: close
  examples:
    fires: ['(float[n,3] x, float[3] c) => (y) { y = com.microsoft.FastGelu(x, c) }']

- name: lower-quick-gelu
  doc: Spell out the approximation of Gelu by Sigmoid; with an alpha of 1 it is SiLU.
  stage: legalise
  match: com.microsoft.QuickGelu(x, alpha=optional(alpha, 1.702))
  replace: x * Sigmoid(x if alpha == 1 else x * alpha)
  exactness: close
  examples:
    fires: ['(float[n,3] x) => (y) { y = com.microsoft.QuickGelu(x) }']

- pass: microsoft.fused.lower-simplified-layer-norm
- pass: microsoft.fused.lower-skip-layer-norm
- pass: microsoft.fused.lower-embed-layer-norm
- pass: microsoft.fused.lower-fused-matmul
- pass: microsoft.fused.lower-fused-conv
- pass: microsoft.fused.lower-fused-gemm
- pass: microsoft.attention.lower-microsoft-attention
- pass: microsoft.attention.lower-quantised-attention
- pass: microsoft.attention.lower-multi-head-attention
- pass: microsoft.attention.lower-group-query-attention
- pass: microsoft.attention.lower-microsoft-rotary-embedding
- pass: microsoft.blocks.lower-matmul-n-bits
- pass: microsoft.blocks.lower-gather-block-quantised
- pass: microsoft.qlinear.lower-matmul-to-float
- pass: microsoft.qlinear.lower-q-gemm
- pass: microsoft.qlinear.lower-microsoft-quantize
- pass: microsoft.qlinear.lower-qlinear-op
- pass: microsoft.qlinear.lower-qlinear-choice
- pass: microsoft.qlinear.lower-qlinear-global-pool
