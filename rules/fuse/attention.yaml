version: 1
import: ../helpers/arithmetic.yaml
helpers:
  with_heads(x): x if rank(x) == 4 else Unsqueeze(x, [1])
  # onnxruntime's Attention takes the lowest finite number for -inf, and gives zeros for a row of
  # them, where a Softmax gives even weights. This moves that number up by one step.
  above_lowest(mask, like): mask * (1 - 2 ** (-11 if bits(like) == 16 else -24))
  is_spread(mask): rank(mask) >= 2 and not any(is_number(d) and d == 1 for d in shape(mask)[-2:])

patterns:
  scores(q, keys, factor):
    doc: The keys are transposed. PyTorch scales both operands, each by the root of the factor.
    match: scaled(MatMul(scaled(q, on_q), scaled(keys, on_keys)), on_product)
    let: factor = on_q * on_keys * on_product
    when: rank(q) == rank(keys) and shape(q)[:-2] == shape(keys)[:-2]
  hidden(fill):
    doc: So low that adding it to a score is as good as putting it in the score's place.
    match: number(fill)
    when: fill < -1e30
  weights(logits):
    doc: PyTorch clears the NaN of a query that sees no key, as Attention does too.
    match: (p := Softmax(logits, axis=along)) | Where(IsNaN(p), 0, p := Softmax(logits, axis=along))
    when: axis(logits, along) == rank(logits) - 1 and not is_output(p)
  repeated(x):
    doc: Each head several times in a row.
    match: all := Reshape(copies := Expand(column := Unsqueeze|Reshape(x, **_), _), _, **_)
    when:
      - rank(x) == 4 and shape(column) == shape(x)[:2] + [1] + shape(x)[2:] and rank(copies) == 5
      - shape(all) == [dim(x, 0), dim(x, 1) * dim(copies, 2)] + shape(x)[2:]

rules:
  - name: fuse-attention
    doc: >
      softmax(q k' * scale + mask) v is an Attention. Neither of TVM's importers has that op, so this
      is for the fast pipeline, for `--target onnx`, and for a target file that declares it.
    stage: fuse
    match: >
      MatMul(p := weights(logits := (raw := scores(q, keys, scale))
                                  | Add(raw := scores(q, keys, scale), Where(seen, 0, hidden(fill)) | bias)
                                  | Where(seen, raw := scores(q, keys, scale), hidden(fill))
                                  | Where(unseen, hidden(fill), raw := scores(q, keys, scale))), v)
    when:
      - is_fusable(q) and rank(q) in (3, 4) and scale > 0 and single(p)
      - rank(v) == rank(q) and shape(v)[:-2] == shape(q)[:-2] and shape(logits) == shape(raw)
    replace: |
      k = transpose(keys, range(rank(q) - 2) + [rank(q) - 1, rank(q) - 2])
      zero, low = tensor(0, q), fill and above_lowest(fill, q)
      mask = (bias and above_lowest(bias, q)) or (seen and Where(seen, zero, low)) or (unseen and Where(unseen, low, zero))
      # onnxruntime broadcasts a mask over the batch and the heads only.
      wide = mask and (mask if aligned(mask, raw) and is_spread(mask) else Expand(mask, shape(mask)[:-2] + shape(raw)[-2:]))
      spread = with_heads(wide) if wide and rank(q) == rank(wide) else wide
      y = Attention(with_heads(q), with_heads(k), with_heads(v), spread, scale=scale)
      y if rank(q) == 4 else Squeeze(y, [1])
    exactness: close
    examples:
      fires:
        - >
          target onnx opset 14 (float[n,2,s,4] q, float[n,2,s,4] k, float[n,2,s,4] v, float[n,1,1,s] m) => (y) <float r = {2}> {
            t = Transpose<perm = [0, 1, 3, 2]>(k) p = MatMul(q, t) d = Div(p, r) l = Add(d, m) w = Softmax<axis = -1>(l) y = MatMul(w, v) }
      stays:
        - >
          target relax (float[1,2,3,4] q, float[1,2,4,3] k, float[1,2,3,4] v) => (y) {
            l = MatMul(q, k) w = Softmax<axis = -1>(l) y = MatMul(w, v) }

  - name: share-repeated-heads
    doc: Exporters copy each head of the keys and values for its group of queries. Attention needs no copies.
    stage: fuse
    match: Attention(q, repeated(k), repeated(v), optional(mask), **how)
    when: dim(k, 1) == dim(v, 1)
    replace: Attention(q, k, v, mask, **how)
    exactness: exact
    examples:
      fires:
        - >
          target relax-fast opset 23 (float[1,4,s,8] q, float[1,2,3,8] k) => (y)
          <int64[1] group = {2}, int64[5] twice = {1, 2, 2, 3, 8}, int64[4] heads = {1, 4, 3, 8}> {
            u = Unsqueeze(k, group) e = Expand(u, twice) r = Reshape(e, heads) y = Attention(q, r, r) }
