helpers:
  # Of a GroupQueryAttention, whose queries may have the keys and values behind them.
  head_size(y, heads, shared): dim(operand(y, 0), 2) // (heads + 2 * shared * (operand(y, 1) is None))
  is_cache(x, shared, size): >
    rank(x) == 4 and (not static(x, 1) or dim(x, 1) == shared) and (not static(x, 3) or dim(x, 3) == size)
  is_table(x, size): x is not None and rank(x) == 2 and static(x) and 1 < dim(x, 1) <= size // 2

ops:
  com.microsoft.GroupQueryAttention:
    dtypes: float32 float16
    attrs: num_heads kv_num_heads scale softcap local_window_size causal do_rotary rotary_interleaved smooth_softmax
    outputs: 3
    dynamic: static(x, 2)

defects:
  grouped-options:
    ops: com.microsoft.GroupQueryAttention
    reason: our kernel has no sink, bias or given positions, and a window only looks back
    let: |
      has_window = local_window_size not in [None, -1]
      has_extras = any(operand(y, i) is not None for i in range(9, 16))
    when: has_extras or (softcap or 0) < 0 or smooth_softmax == 1 or has_window and (local_window_size < 1 or causal == 0)
    example: >-
      (float[1,1,32] x, float[1,1,2,8] k) => (y) <int32[1] last = {2}, int32 total = {3}> {
      y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1, smooth_softmax = 1>
      (x, "", "", k, k, last, total) }
  grouped-shapes:
    ops: com.microsoft.GroupQueryAttention
    reason: our kernel takes a key and a value for each query, and heads of a fixed size
    let: |
      size = head_size(y, num_heads, kv_num_heads)
      fresh = [operand(y, i) for i in [1, 2] if operand(y, 1) is not None]
      caches = [operand(y, i) for i in [3, 4] if operand(y, 3) is not None]
      has_heads = 1 < size <= 512 and num_heads % kv_num_heads == 0 and rank(x) == 3
      has_keys = all(shape(v) == shape(x)[:2] + [size * kv_num_heads] for v in fresh)
      has_caches = all(is_cache(v, kv_num_heads, size) for v in caches)
      has_tables = not do_rotary or is_table(operand(y, 7), size) and shape(operand(y, 7)) == shape(operand(y, 8))
    unless: has_heads and has_keys and has_caches and has_tables
    example: >-
      (float[1,1,16] x, float[1,m,8] none, float[1,1,2,8] k) => (y) <int32[1] last = {1}, int32 total = {2}> {
      y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1>
      (x, none, none, k, k, last, total) }
