# Normal form: a convolution or a pool states its pads, and a Pad has constant pads for every axis.
- pass: nn.convolution.fix-channels
- pass: nn.convolution.spell-out-conv-padding
- pass: nn.convolution.pad-unevenly-first
- pass: nn.convolution.convolve-fewer-axes
- pass: nn.convolution.spell-out-transposed-padding
- pass: nn.convolution.conv-transpose-as-conv
- pass: nn.convolution.col2im-by-gather

- pass: nn.pooling.find-max-pool-indices
- pass: nn.pooling.spell-out-max-pool-padding
- pass: nn.pooling.spell-out-average-pool-padding
- pass: nn.pooling.lp-pool-by-sum
- pass: nn.pooling.slide-in-two-dims
- pass: nn.pooling.global-pool-by-reduction
- pass: nn.pooling.unpool-by-scatter

- pass: nn.padding.pad-every-axis
- pass: nn.padding.crop-before-padding
- pass: nn.padding.pad-by-concat
- pass: nn.padding.pad-by-gather
- pass: nn.padding.pad-by-given-widths
- pass: nn.padding.center-crop-as-pad

# Channels and pads are settled before the op changes its rank or its kind.
- order: fix-channels > spell-out-conv-padding > pad-unevenly-first > convolve-fewer-axes > slide-in-two-dims
- order: fix-channels > spell-out-transposed-padding > conv-transpose-as-conv
- order: find-max-pool-indices > spell-out-max-pool-padding spell-out-average-pool-padding > slide-in-two-dims
- order: pad-every-axis > crop-before-padding > pad-by-concat > pad-by-gather > pad-by-given-widths
