# Relay knows a dynamic dim only as Any. An op whose shape operand is not constant makes all dims
# of its output Any: it `erases` them.
ops:
  Constant: {attrs: value, empty: true}
  Shape:
    attrs: start end
    dynamic: true
    erases: false
    needs:
      the importer ignores start and end where a dim is dynamic: static(x) or size(y) == rank(x)
  Size: {dynamic: true, erases: false}
  Reshape:
    attrs: allowzero
    reads: shape
    dynamic: true
    erases: >
      any(is_number(d) for d in shape(y)) if not const(shape) else not static(x) and any(
        is_number(dim(y, i)) and (n == -1 or n == 0 and not static(x, i)) for i, n in enumerate(flat(shape)))
    needs:
      the VM cannot reshape a scalar to a computed shape: const(shape) or rank(x) >= 1
      the importer ignores allowzero: not allowzero or known(shape) and not any(is_number(n) and n == 0 for n in elements(shape))
  Flatten:
    attrs: axis
    dynamic: axis == 1
    needs:
      the importer fails on an axis at either end: 0 < axis < rank(x) or -rank(x) < axis < 0
  Transpose: {attrs: perm, dynamic: true}
  Squeeze:
    attrs: axes
    const: axes
    dynamic: static(x, *flat(axes))
    needs:
      relay.build cannot carry the layout that it gives a convolution through a Squeeze: producer(x) != 'Conv'
      the importer needs the axes to be given: axes is not None and len(flat(axes)) >= 1
  Unsqueeze:
    attrs: axes
    const: axes
    dynamic: version >= 13
    needs:
      the importer counts negative axes from the wrong end: min(flat(axes)) >= 0
  Concat: {attrs: axis, dynamic: true}
  Split:
    attrs: axis split num_outputs
    const: split
    outputs: 1000000
    dynamic: static(x, axis)
    needs:
      the importer fails on a single part: len(outputs) >= 2
      the importer splits evenly unless it has the sizes: split is not None or dim(x, axis) % len(outputs) == 0
  Slice:
    attrs: starts ends axes
    reads: starts ends axes steps
    dynamic: version >= 10
    erases: >
      not (all(const(v) for v in inputs[1:]) and (static(x) or axes is not None and static(x, *flat(axes))))
    needs:
      the VM does not clamp a start that lies before a dynamic dim's first element: >
        all(static(x, i) or not is_number(start) or start >= -1 for i, start, _, _ in slices(y))
      the importer takes no negative axes at this version: version >= 10 or axes is None or min(axes) >= 0
  Gather:
    attrs: axis
    reads: indices
    dynamic: true
    needs:
      the importer reads a negative index as 0: nonnegative(indices)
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
    needs:
      the importer fills with an integer zero by default: value is not None
      the importer cannot fill a scalar: rank(y) >= 1
  Tile: {reads: repeats, dynamic: const(repeats) or static(x), erases: not (const(repeats) and static(x))}
  Range:
    reads: start limit delta
    dynamic: true
    erases: false
    needs:
      the importer needs scalar operands: all(rank(v) == 0 for v in inputs)
