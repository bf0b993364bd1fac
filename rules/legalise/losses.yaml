version: 1
import: ../helpers/precision.yaml
rules:
  - name: lower-loss
    doc: >
      A loss is a GatherElements and sums. Relax lacks these ops, and Relay reads out of bounds at an
      ignored label. Half precision is summed as float32.
    stage: legalise
    match: >
      y := NegativeLogLikelihoodLoss|SoftmaxCrossEntropyLoss(
        x, targets, optional(by_class), ignore_index=optional(ignore), reduction=reduction)
    when: is_real(x) and reduction in ('none', 'sum', 'mean')
    replace: |
      scores = LogSoftmax(widened(x), axis=1) if producer(y) == 'SoftmaxCrossEntropyLoss' else widened(x)
      labels = cast(targets, 'int64')
      ignored = None if ignore is None else Equal(labels, ignore)
      labels = Where(ignored, 0, labels) if ignored else labels

      losses = -Squeeze(GatherElements(scores, Unsqueeze(labels, [1]), axis=1), [1])
      weights = by_class and Gather(cast(by_class, scores), labels)
      losses = losses * weights if weights else losses
      losses = Where(ignored, 0, losses) if ignored else losses
      weights = (Where(ignored, 0, weights) if weights else cast(~ignored, scores)) if ignored else weights

      loss = (losses if reduction == 'none' else ReduceSum(losses, keepdims=0) if reduction == 'sum'
              else ReduceSum(losses, keepdims=0) / ReduceSum(weights, keepdims=0) if weights
              else ReduceMean(losses, keepdims=0))
      [cast(loss, x), cast(scores, x)]
    exactness: close
    examples:
      fires:
        - >
          (float[n,3] x, int64[n] t) => (y) <float[3] w = {1, 2, 3}> {
            y = NegativeLogLikelihoodLoss<ignore_index = -1>(x, t, w) }
        - >
          (float[2,3,2] x, int64[2,2] t) => (y, p) {
            y, p = SoftmaxCrossEntropyLoss<reduction = "none", ignore_index = 1>(x, t) }
