# `targets/relay/fusion.py` knows which groups these are.
defects:
  erased-broadcast:
    ops: >
      Add Sub Mul Div Mod Pow And Or Xor BitwiseAnd BitwiseOr BitwiseXor BitShift Equal Less
      LessOrEqual Greater GreaterOrEqual Where Min Max Sum
    reason: the VM does not broadcast a dim of 1 that the importer has lost track of
    when: broadcasts_erased_dim(y)
    example: >-
      (float[b,n,2] x) => (y) <int64[1,8] ids = {0, 1, 2, 3, 0, 1, 2, 3}, int64[1] zero = {0}, int64[1]
      one = {1}, float[1,8,2] table = {1, 2, 3, 4, 5, 6, 7, 8, 1, 2, 3, 4, 5, 6, 7, 8}> { s = Shape(x) n
      = Gather(s, one) r = Slice(table, zero, n, one) e = Neg(r) y = Add(x, e) }
  fused-group:
    ops: >
      Add Sub Mul Div Mod Pow And Or Xor BitwiseAnd BitwiseOr BitwiseXor BitShift Equal Less
      LessOrEqual Greater GreaterOrEqual Where Min Max Sum Relu Clip Celu Elu HardSigmoid HardSwish Selu
      LeakyRelu PRelu Round Shrink Sign ArgMax ArgMin Concat Gather GatherND GatherElements Pad Resize
      Reshape Flatten Slice Split Tile Conv ConvTranspose Gemm BatchNormalization InstanceNormalization
      LayerNormalization Abs Cast
    reason: TVM fails, is wrong or does not finish compiling where it fuses this op with those before it
    unless: fuses_safely(y)
    corner: fusion
    example: '(float[n,4] x, float[4] t) => (y) { s = Sin(t) y = Add(x, s) }'
