# `targets/relay/fusion.py` knows which groups these are.
ops:
  ? Add Sub Mul Div Mod Pow And Or Xor BitwiseAnd BitwiseOr BitwiseXor BitShift Equal Less
    LessOrEqual Greater GreaterOrEqual Where Min Max Sum Relu Clip Celu Elu HardSigmoid HardSwish Selu
    LeakyRelu PRelu Round Shrink Sign ArgMax ArgMin Concat Gather GatherND GatherElements Pad Resize
    Reshape Flatten Slice Split Tile
  : needs:
      TVM fails, or does not finish compiling, where it fuses this op with those before it: fuses_safely(y)
