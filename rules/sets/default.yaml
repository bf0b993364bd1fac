version: 1
doc: Convert custom ops, simplify, and mend what the target gets wrong.
rules:
  - include: ../convert/
  - include: ../simplify/
  - include: ../legalise/
  - include: strict.yaml

  # Within a stage, the first rule that applies to a node wins. The order among the rules of one
  # file is stated there; here is the order between files. `...` is the other rules of the stage.

  # What a model defines itself comes before any guess at it.
  - order: inline-functions > inline-decided-if remove-idle-dropout > convert-custom-softmax > ...
  - order: flatten-list-operands > reshape-scalar-by-constant

  # A node that can go is not worth improving.
  - order: fold-shapes > fold-constants > merge-duplicate-nodes > ...
  - order: >
      remove-adding-zero remove-scaling-by-one swap-branches-of-where choose-decided-where remove-lone-operand
      > drop-expand > fuse-matmul-and-bias > fold-channel-constant
  - order: >
      remove-idle-reshape remove-idle-slice > reshape-by-constant > rebuild-shape-operand
      > merge-reshapes merge-slices
  - order: remove-idle-transpose > merge-transposes

  # First what keeps the op, so that schedules and vendors' patterns still match it: its signature,
  # then its dynamic dims. Then the op's own lowerings. Last what serves any op.
  - order: >
      index-sequence-as-tensor
      > respell-constant > drop-unused-outputs > drop-default-attributes > flatten-old-softmax
      > replace-empty-result > hide-scalar > restate-dims > make-tensor-of-shape
      > keep-constants-from-importer > range-of-scalars > make-dims-by-expand
      > range-by-counting sum-by-add min-by-where max-by-where wrap-element-indices
        unsqueeze-before-expand tile-to-nothing widen-top-k-indices give-suppression-scalar-limits
      > spell-out-reshape > expand-to-full-shape
      > compute-shape-plainly > read-shape-from-data > align-broadcast > stretch-before-selecting lengthen-input-in-branch
      > reshape-from-row > align-concat > align-spellings > share-dims-with-indices > convolve-one-more-pixel
      > ...
      > separate-by-identity > stretch-before-multiplying
      > outer-product-by-mul keep-axes-of-whole-mean lower-log-sum-exp sum-by-matmul
      conv-by-matmul multiply-out-float-power divide-exactly-before-rounding tanh-by-exp gelu-by-sigmoid
      remainder-in-float32
      > double-single-column power-in-float64
      > compute-in-wider-dtype > expand-function-body > use-later-version
  - order: shrink-by-where mish-by-one-exp > widen-around-scalars
  - order: tile-by-expand > repeat-by-joining
  - order: is-inf-of-one-sign > is-nan-by-comparing
  - order: fix-channels > expand-batch-norm expand-instance-norm

  - order: end-fused-group > end-group-of-dims > leaky-relu-by-max > end-product-kernel

  # The native op before its lowering.
  - order: leave-out-linear-mode > grid-sample-by-gather
  - order: scale-regions-first > roi-align-by-gather > align-each-bin
  - order: state-suppression-limits > cap-suppression-limit > make-scores-positive

  # No control flow, if that can be had; then control flow that Relay runs.
  - order: unroll-recurrent-layer > loop-over-recurrent-steps
  - order: collect-list-as-scan-output > unroll-short-loop
  - order: >
      inline-only-runnable-branch unroll-loop unroll-scan > anchor-captured-inputs
      > select-between-branches complete-loop-operands > fence-scan-rows > fence-loop-results
