# Normal form: a convolution or a pool states its pads, and a Pad has constant pads for every axis.
- pass: convolution.fix-channels
- pass: convolution.spell-out-conv-padding
- pass: convolution.convolve-fewer-axes
- pass: convolution.spell-out-transposed-padding
- pass: convolution.conv-transpose-as-conv
- pass: convolution.col2im-by-gather

- pass: pooling.find-max-pool-indices
- pass: pooling.spell-out-max-pool-padding
- pass: pooling.spell-out-average-pool-padding
- pass: pooling.lp-pool-by-sum
- pass: pooling.slide-in-two-dims
- pass: pooling.global-pool-by-reduction
- pass: pooling.unpool-by-scatter

- pass: padding.pad-every-axis
- pass: padding.crop-before-padding
- pass: padding.pad-by-concat
- pass: padding.pad-by-gather
- pass: padding.pad-by-given-widths
- pass: padding.center-crop-as-pad
