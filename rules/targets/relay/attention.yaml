# Attention is missing: the converter of that name is for com.microsoft's op.
# So is SoftmaxCrossEntropyLoss, whose converter takes the log of a softmax that may be zero.
ops:
  NegativeLogLikelihoodLoss:
    dtypes: float32 float64
    attrs: reduction
