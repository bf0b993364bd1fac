# Relay knows a dynamic dim only as Any. An op whose shape operand is not constant makes all dims
# of its output Any: it `erases` them.
helpers:
  # Whether a -1 or a 0 among a Reshape's sizes stands for a number that Relay cannot tell.
  works_out_number(x, y, sizes): >
    any(is_number(dim(y, i)) and (n == -1 or n == 0 and not static(x, i)) for i, n in enumerate(sizes))
  never_behind(start, limit): >
    filled(start, 0) and nonnegative(limit) or elements(limit)[0] >= elements(start)[0]

ops:
  Constant: {attrs: value, empty: true}
  Shape:
    attrs: start end
    dynamic: true
    erases: false
  Size: {dynamic: true, erases: false}
  Reshape:
    attrs: allowzero
    reads: shape
    dynamic: true
    erases: >
      not static(x) and works_out_number(x, y, flat(shape)) if const(shape)
      else any(is_number(d) for d in shape(y))
  Flatten:
    attrs: axis
    dynamic: axis == 1
  Transpose: {attrs: perm, dynamic: true}
  Squeeze:
    attrs: axes
    const: axes
    dynamic: static(x, *flat(axes))
  Unsqueeze:
    attrs: axes
    const: axes
    dynamic: version >= 13
  Concat: {attrs: axis, dynamic: true}
  Split:
    attrs: axis split num_outputs
    const: split
    outputs: 1000000
    dynamic: static(x, axis)
  Slice:
    attrs: starts ends axes
    reads: starts ends axes steps
    dynamic: version >= 10
    erases: >
      not (all(const(v) for v in inputs[1:]) and (static(x) or axes is not None and static(x, *flat(axes))))
  Gather:
    attrs: axis
    reads: indices
    dynamic: true
  Expand:
    reads: shape
    dynamic: true
    erases: not (const(shape) and static(x))
  ConstantOfShape:
    attrs: value
    reads: input
    empty: true
    dynamic: true
    erases: not const(x)
  Tile: {reads: repeats, dynamic: const(repeats) or static(x), erases: not (const(repeats) and static(x))}
  Range:
    reads: start limit delta
    dynamic: true
    erases: false

defects:
  shape-span-dynamic:
    ops: Shape
    reason: the importer ignores start and end where a dim is dynamic
    unless: static(x) or size(y) == rank(x)
    example: (float[n,2] x) => (y) { y = Shape<start = 1>(x) }
  reshape-scalar-computed:
    ops: Reshape
    reason: the VM cannot reshape a scalar to a computed shape
    unless: const(shape) or rank(x) >= 1
    example: >-
      (float x, bool[1] c) => (y) <int64[1] a = {1}, int64[1] b = {-1}> {
      to = Where(c, a, b) y = Reshape(x, to) }
  reshape-allowzero:
    ops: Reshape
    reason: the importer ignores allowzero
    unless: >-
      not allowzero or known(shape) and not any(is_number(n) and n == 0 for n in elements(shape))
    releases: none
    example: >-
      (float[2,3] x, bool[1] c) => (y) <int64[2] a = {3, 2}, int64[2] b = {1, 6}> {
      to = Where(c, a, b) y = Reshape<allowzero = 1>(x, to) }
  flatten-end-axis:
    ops: Flatten
    reason: the importer fails on an axis at either end
    unless: 0 < axis < rank(x) or -rank(x) < axis < 0
    releases: none
    example: (float[2,3] x) => (y) { y = Flatten<axis = 2>(x) }
  squeeze-after-conv:
    ops: Squeeze
    reason: relay.build cannot carry the layout that it gives a convolution through a Squeeze
    unless: producer(x) != 'Conv'
    example: >-
      (float[1,4,1,8] x, float[1,4,1,3] w) => (y) <int64[1] axes = {1}> { c = Conv(x, w) y = Squeeze(c,
      axes) }
  squeeze-without-axes:
    ops: Squeeze
    reason: the importer needs the axes to be given
    unless: axes is not None and len(flat(axes)) >= 1
    example: (float[2,1] x) => (y) <int64[0] none = {}> { y = Squeeze(x, none) }
  unsqueeze-negative-axes:
    ops: Unsqueeze
    reason: the importer counts negative axes from the wrong end
    unless: min(flat(axes)) >= 0
    example: >-
      opset 17 (float[4,4,2] x) => (y) <int64[2] axes = {-4, 2}> { n = Neg(x) u = Unsqueeze(n, axes) y =
      Neg(u) }
  split-single-part:
    ops: Split
    reason: the importer fails on a single part
    unless: len(outputs) >= 2
    example: >-
      (float[4] x) => (y) <int64[1] all = {4}> { s = Split(x, all) y = Concat<axis = 0>(s, s) }
  split-uneven:
    ops: Split
    reason: the importer splits evenly unless it has the sizes
    unless: split is not None or dim(x, axis) % len(outputs) == 0
    example: (float[5] x) => (y, z) { y, z = Split<num_outputs = 2>(x) }
  slice-unclamped-start:
    ops: Slice
    reason: the VM does not clamp a start that lies before a dynamic dim's first element
    unless: all(static(x, i) or not is_number(start) or start >= -1 for i, start, _, _ in slices(y))
    example: (float[n] x) => (y) <int64[1] a = {-9}, int64[1] b = {99}> { y = Slice(x, a, b) }
  slice-crossed-bounds:
    ops: Slice
    reason: the VM fails where the bounds cross, and the slice is empty
    when: crosses_bounds(y)
    example: (float[n] x) => (y) <int64[1] a = {2}, int64[1] b = {-2}> { y = Slice(x, a, b) }
  reshape-to-empty:
    ops: Reshape
    reason: the VM misreads this shape where one of its dims turns out to be 0
    when: misread_zeros(y) != []
    example: >-
      (float[n,m] x) => (y) <int64[1] a = {3}, int64[1] b = {9223372036854775807}> {
      part = Slice(x, a, b) t = Transpose(part) to = Shape(t) y = Reshape<allowzero = 1>(part, to) }
  expand-to-empty:
    ops: Expand
    reason: the importer gives 1 for a dim that turns out to be 0
    when: stretched_to_nothing(y) != []
    example: >-
      (float[1] x, float[n] z) => (y) <int64[1] three = {3}> {
      s = Shape(z) to = Mod(s, three) y = Expand(x, to) }
  where-to-empty:
    ops: Where
    reason: the VM gives 1 for a dim that turns out to be 0
    when: stretched_to_nothing(y) != []
    example: >-
      (float[n] x) => (y) <int64[1] a = {3}, int64[1] b = {9223372036854775807}, float zero = {0}> {
      part = Slice(x, a, b) low = Less(part, zero) y = Where(low, zero, part) }
  slice-negative-axes:
    ops: Slice
    reason: the importer takes no negative axes at this version
    unless: version >= 10 or axes is None or min(axes) >= 0
    example: opset 9 (float[2,4] x) => (y) { y = Slice<starts = [1], ends = [3], axes = [-1]>(x) }
  gather-negative-index:
    ops: Gather
    reason: the importer reads a negative index as 0
    unless: nonnegative(indices)
    example: (float[4] x, int64[6] k) => (y) { at = Neg(k) y = Gather(x, at) }
  fill-default-value:
    ops: ConstantOfShape
    reason: the importer fills with an integer zero by default
    unless: value is not None
    releases: none
    example: (float[2] x) => (y) { s = Shape(x) y = ConstantOfShape(s) }
  fill-scalar:
    ops: ConstantOfShape
    reason: the importer cannot fill a scalar
    unless: rank(y) >= 1
    releases: none
    example: >-
      (float x) => (y) <int64[0] none = {}> {
      c = ConstantOfShape<value = float[1] {2}>(none) y = Add(x, c) }
  range-vector-operands:
    ops: Range
    reason: the importer needs scalar operands
    unless: all(rank(v) == 0 for v in inputs)
    example: >-
      (int64[1] start) => (y) <int64[1] end = {5}, int64[1] step = {1}> {
      y = Range(start, end, step) }
  range-length:
    ops: Range
    reason: the VM counts the elements in whole numbers, and fails where the limit lies behind the start
    unless: >-
      all(const(v) for v in inputs)
      or is_int(x) and const(delta) and scalar(delta) > 0 and never_behind(start, limit)
    example: >-
      (int64 n) => (y) <int64 start = {99}, int64 step = {1}> { y = Range(start, n, step) }
  mixed-index-types:
    ops: Tile Expand
    reason: the importer gives static dims another integer type than dynamic ones and an ArgMax have
    unless: not (const(inputs[1]) and (producer(y) == 'Tile' or static(x)) and needs_int32_dims(y))
    example: (float[2,n] x) => (y) <int64[2] by = {1, 2}> { t = Tile(x, by) y = Softmax(t) }
