- name: leave-out-linear-mode
  doc: Relay knows the default mode of GridSample only as bilinear, its name before opset 20.
  stage: legalise
  match: y := GridSample(x, grid, mode='linear', **_)
  when: given(y, 'mode')
  replace: remake(y, mode=None)
  exactness: exact
  examples:
    fires:
      - 'opset 20 (float[1,1,3,3] x, float[1,2,2,2] g) => (y) { y = GridSample<mode = "linear">(x, g) }'

- pass: nn.sampling.grid-sample-by-gather
- pass: nn.sampling.affine-grid-by-sum
- pass: nn.sampling.deform-conv-by-gather

- name: scale-regions-first
  doc: Relax shifts a half_pixel region before it scales it, and not after.
  stage: legalise
  match: y := RoiAlign(x, rois, images, spatial_scale=scale, **_)
  when: scale != 1
  replace: remake(y, x, rois * scale, spatial_scale=None)
  exactness: close
  examples:
    fires:
      - '(float[3,1,4,4] x, int64[1] i) => (y) <float[1,4] r = {0, 1, 4, 6}> { y = RoiAlign<spatial_scale = 0.5>(x, r, i) }'

- pass: nn.regions.roi-align-by-gather
- pass: nn.regions.align-each-bin

- name: depth-to-space-by-transpose
  doc: Relay's DepthToSpace takes no dynamic dims, and Relax's none such as n + 2.
  stage: legalise
  match: y := DepthToSpace(x, blocksize=side, mode=order)
  replace: |
    batch, _, height, width = shape(x)
    blocks = [side, side, dim(y, 1)] if order == 'DCR' else [dim(y, 1), side, side]
    split = reshape(x, [batch, *blocks, height, width])
    reshape(transpose(split, [0, 3, 4, 1, 5, 2] if order == 'DCR' else [0, 1, 4, 2, 5, 3]), shape(y))
  exactness: exact
  examples:
    fires: ['(float[n,4,1,2] x) => (y) { y = DepthToSpace<blocksize = 2>(x) }']

- name: space-to-depth-by-transpose
  doc: The importers ignore the mode of SpaceToDepth, and Relay's takes no dynamic dims.
  stage: legalise
  match: y := SpaceToDepth(x, blocksize=side, **how)
  replace: |
    split = reshape(x, [*shape(x)[:2], dim(y, 2), side, dim(y, 3), side])
    by_channel = 'mode' in how and how['mode'] == 'CRD'
    reshape(transpose(split, [0, 1, 3, 5, 2, 4] if by_channel else [0, 3, 5, 1, 2, 4]), shape(y))
  exactness: exact
  examples:
    fires: ['(float[n,2,2,4] x) => (y) { y = SpaceToDepth<blocksize = 2>(x) }']

- pass: nn.suppression.state-suppression-limits
- pass: nn.suppression.make-scores-positive
