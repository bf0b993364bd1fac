version: 1
doc: >
  What the fast pipeline of `compile` takes on a CPU: Relax of Apache TVM 0.27, with our converters and
  our fusion. A model that is rewritten for it is for that pipeline alone.
extends: relax
include: relax-fast/

without_defects:
  # Of FuseOps as TVM's own pipelines run it, and of RewriteDataflowReshape.
  - fused-with-dims indices-fused-with-dims unsorted-sum copy-with-summed-dim transpose-offset-dim
  # Of converters that ours replace.
  - nan-dropped finite-start finite-start-of-stack

helpers:
  is_weight(x): const(x) or producer(x) == 'Cast' and const(operand(x, 0))  # float16 is widened so

ops:
  Attention:
    dtypes: float32
    attrs: is_causal scale
    dynamic: true
  ConvInteger:
    attrs: auto_pad dilations group kernel_shape pads strides
    dynamic: static(x, 1)
  com.microsoft.GatherBlockQuantized:
    dtypes: uint8
    attrs: bits block_size gather_axis quantize_axis
    dynamic: true
  com.microsoft.MatMulNBits:
    dtypes: float32 float16
    attrs: K N bits block_size accuracy_level
    dynamic: true

defects:
  nan-dropped:
    ops: Celu Elu Selu Sign
    corner: nonfinite
    reason: TVM turns NaN into a number
    when: shows_nan(y, [x])
    example: (float[16] x) => (y) { r = Sqrt(x) y = Elu(r) }
  attention-operands:
    ops: Attention
    reason: our kernel takes heads of a fixed size that are split already, and no cache
    unless: >-
      rank(x) == 4 and all(operand(y, i) is None for i in [4, 5, 6]) and dtype(V) == 'float32'
      and all(static(each, 1, 3) and dim(each, 3) <= 512 for each in [Q, K, V])
      and dim(Q, 0) == dim(K, 0) and shape(K)[:3] == shape(V)[:3] and dim(Q, 3) == dim(K, 3)
      and dim(Q, 1) % dim(K, 1) == 0
    example: >-
      opset 23 (float[1,h,3,4] x) => (y) { y = Attention(x, x, x) }
  attention-mask:
    ops: Attention
    reason: our kernel takes a mask of float32 or bool that covers the keys
    unless: >-
      attn_mask is None or rank(x) == 4 and dtype(attn_mask) in ['bool', 'float32'] and rank(attn_mask) >= 1
      and dim(attn_mask, -1) == dim(K, 2) and aligned(shape(attn_mask)[:-1], shape(Q)[:3])
    example: opset 24 (float[1,2,3,4] x, float[3,2] m) => (y) { y = Attention(x, x, x, m) }
  integer-filters:
    ops: ConvInteger
    reason: our kernel takes constant filters of one to three axes, and explicit padding
    unless: >-
      const(w) and const(w_zero_point) and 3 <= rank(x) <= 5 and auto_pad in ['NOTSET', 'VALID']
      and (x_zero_point is None or size(x_zero_point) == 1)
      and not (is_in_branch(y) and any(may_be_negative(d) for d in shape(y)))
    example: (uint8[1,1,3] x, uint8[1,1,2] w) => (y) { y = ConvInteger(x, w) }
  block-table:
    ops: com.microsoft.GatherBlockQuantized
    reason: our kernel takes rows of a constant matrix, which blocks of whole words fill
    let: width = rank(x) == 2 and dim(x, 1) * 8 // (bits or 4)
    unless: >-
      all(const(operand(y, i)) for i in [0, 2, 3]) and bits in [None, 2, 4, 8] and width
      and gather_axis in [None, 0] and quantize_axis in [None, 1, -1]
      and block_size in [None, 16, 32, 64, 128, 256, 512, 1024] and width % (block_size or 128) == 0
      and shape(operand(y, 2)) == [dim(x, 0), width // (block_size or 128)]
      and dtype(y) in ['float32', 'float16']
    example: >-
      (uint8[2,8] x, int64[3] i, float[2,1] s) => (y) {
      y = com.microsoft.GatherBlockQuantized<block_size = 16>(x, i, s) }
  n-bits-not-constant:
    ops: com.microsoft.MatMulNBits
    reason: our kernel takes a constant weight of bytes, with no g_idx
    unless: >-
      all(is_weight(operand(y, i)) for i in [1, 2, 3]) and dtype(operand(y, 1)) == 'uint8'
      and operand(y, 4) is None
    example: >-
      (float[2,16] x, uint8[2,1,8] w, float[2] s) => (y) {
      y = com.microsoft.MatMulNBits<K = 16, N = 2, block_size = 16>(x, w, s) }
  n-bits-block-shape:
    ops: com.microsoft.MatMulNBits
    reason: our kernel takes a weight of [N, blocks, bytes], whose blocks are whole words
    unless: >-
      block_size in [16, 32, 64, 128, 256, 512, 1024] and bits in [None, 2, 4, 8]
      and (not static(x, -1) or dim(x, -1) == K)
      and shape(operand(y, 1)) == [N, (K - 1) // block_size + 1, block_size * (bits or 4) // 8]
    example: >-
      (float[2,8] x) => (y) <uint8[1,1,4] w = {1, 2, 3, 4}, float[1] s = {1}> {
      y = com.microsoft.MatMulNBits<K = 8, N = 1, block_size = 8>(x, w, s) }
