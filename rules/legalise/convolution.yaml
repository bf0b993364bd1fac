version: 1
doc: >
  Normal form: a convolution or a pool states its pads, and a Pad has constant pads for every axis.
import: ../helpers/precision.yaml
helpers:
  # x with the padding of the convolution y.
  padded_for(y, x): Pad(x, pads=[0, 0, *window(y, 'before'), 0, 0, *window(y, 'after')])

rules:

  - name: fix-channels
    doc: TVM needs to know the number of channels. Where it is dynamic, the weights tell it.
    stage: legalise
    match: y := Conv|ConvTranspose|BatchNormalization|InstanceNormalization(x, weight, group=optional(group), **_)
    let: channels = dim(weight, 1) * group if producer(y) == 'Conv' else dim(weight, 0)
    when: rank(x) >= 2 and not static(x, 1) and is_number(channels)
    replace: remake(y, reshape(x, [dim(x, 0), channels, *shape(x)[2:]]))
    exactness: exact
    examples:
      fires:
        - >
          (float[1,c,2,2] x, float[2,2,1,1] w) => (y) <int64[2] start = {0, 0}, int64[2] end = {1, 2}> {
            s = Slice(x, start, end) y = Conv(s, w) }

  - name: spell-out-conv-padding
    doc: >
      The importers miscalculate SAME padding with dilations and dynamic dims, so state the pads. Those
      that follow a dynamic dim go into a Pad.
    stage: legalise
    match: y := Conv(x, auto_pad='SAME_UPPER' | 'SAME_LOWER', **_)
    replace: |
      pads = window(y, 'before') + window(y, 'after')
      (remake(y, auto_pad=None, pads=pads) if all(is_number(width) and width >= 0 for width in pads)
       else remake(y, padded_for(y, x), auto_pad=None, pads=None))
    exactness: exact
    examples:
      fires:
        - '(float[1,1,4,5] x, float[1,1,2,3] w) => (y) { y = Conv<auto_pad = "SAME_LOWER">(x, w) }'
        - '(float[1,1,n] x, float[1,1,4] w) => (y) { y = Conv<auto_pad = "SAME_UPPER", strides = [2]>(x, w) }'

  - name: pad-unevenly-first
    doc: With a dynamic batch, Relay takes the padding at the end to equal that at the start. Leave uneven padding to a Pad.
    stage: legalise
    match: y := Conv(x, **_)
    when: rank(x) == 4 and window(y, 'before') != window(y, 'after') and not has_defect(y, 'cuda-convolution')
    replace: remake(y, padded_for(y, x), auto_pad=None, pads=None)
    exactness: close
    examples:
      fires: ['(float[n,1,3,3] x, float[1,1,2,2] w) => (y) { y = Conv<pads = [0, 0, 1, 1]>(x, w) }']
      stays: ['(float[n,1,3,3] x, float[1,1,2,2] w) => (y) { y = Conv<pads = [1, 1, 1, 1]>(x, w) }']

  - pass: nn.convolution.convolve-fewer-axes
  - pass: nn.open_length.convolve-by-matmul
  - pass: nn.convolution.spell-out-transposed-padding
  - pass: nn.convolution.conv-transpose-as-conv
  - pass: nn.convolution.col2im-by-gather

  - pass: nn.pooling.find-max-pool-indices
  - pass: nn.pooling.spell-out-max-pool-padding
  - pass: nn.pooling.spell-out-average-pool-padding
  - pass: nn.pooling.lp-pool-by-sum
  - pass: nn.pooling.slide-in-two-dims

  - name: global-pool-by-reduction
    doc: For the ranks and dynamic dims that Relay's global pools lack, and to sum float16 in float32.
    stage: legalise
    match: y := GlobalAveragePool|GlobalMaxPool(x)
    replace: |
      axes = range(2, rank(x))
      (x if not axes else ReduceMax(x, axes=axes) if producer(y) == 'GlobalMaxPool'
       else cast(ReduceMean(widened(x), axes=axes), x))
    exactness: close
    examples:
      fires: ['(float[1,2,n,n] x) => (y) { y = GlobalMaxPool(x) }']

  - name: unpool-by-scatter
    doc: The importers misread the pads or refuse output_shape. Scatter into a vector of zeros.
    stage: legalise
    match: y := MaxUnpool(x, places, **_)
    replace: |
      values, indices = reshape(x, [size(x)]), reshape(places, [size(x)])
      reshape(ScatterElements(full([size(y)], 0, x), indices, values), shape(y))
    exactness: exact
    examples:
      fires:
        - '(float[1,1,2] x) => (y) <int64[1,1,2] i = {1, 2}> { y = MaxUnpool<kernel_shape = [2], strides = [2]>(x, i) }'

  - pass: nn.padding.pad-every-axis
  - pass: nn.padding.crop-before-padding
  - pass: nn.padding.pad-by-concat
  - pass: nn.padding.pad-by-gather
  - pass: nn.padding.pad-by-given-widths
  - pass: nn.padding.center-crop-as-pad

  # Channels and pads are settled before the op changes its rank or its kind.
  - order: fix-channels > spell-out-conv-padding > pad-unevenly-first > convolve-fewer-axes > convolve-by-matmul > slide-in-two-dims
  - order: fix-channels > spell-out-transposed-padding > convolve-by-matmul > conv-transpose-as-conv
  - order: find-max-pool-indices > spell-out-max-pool-padding spell-out-average-pool-padding > slide-in-two-dims
  - order: pad-every-axis > crop-before-padding > pad-by-concat > pad-by-gather > pad-by-given-widths
