# A computed shape stays symbolic through the ops that say so under `shapes`.
ops:
  Constant: {attrs: value, empty: "0 not in shape(y)[1:]"}
  Shape: {attrs: start end, dynamic: true, shapes: "symbolic(x) == 'shape'"}
  Size: {dynamic: true}
  Reshape:
    attrs: allowzero
    reads: shape
    dynamic: true
    shapes: symbolic(x) != 'dim' and (not symbolic(x) or symbolic(y) or const(shape))
    erases: erased(x) and not symbolic(shape)
    needs:
      the importer needs a constant shape, or one computed plainly from Shape nodes: const(shape) or symbolic(shape)
      the importer may lose track of what 0 and -1 stand for in a computed shape: >
        const(shape) or elements(shape) == shape(y)
        or not allowzero and known(shape) and all(is_number(d) or is_symbol(d) for d in shape(x) + elements(shape))
  Flatten: {attrs: axis, dynamic: true}
  Transpose:
    attrs: perm
    dynamic: true
    needs:
      the compiler fails where the one dynamic dim is a size plus or minus 2 or more: >
        rank(x) < 3 or len([d for d in shape(x) if not is_number(d)]) != 1
        or all(is_number(d) or abs(offset(d)) < 2 for d in shape(x))
  Squeeze:
    attrs: axes
    const: axes
    dynamic: true
    shapes: symbolic(y)
    needs:
      the importer squeezes only dims that it knows to be 1: >
        static(x, *flat(axes)) if axes is not None and len(flat(axes)) else axes is None and static(x)
  Unsqueeze: {attrs: axes, const: axes, dynamic: true, shapes: symbolic(y)}
  Concat:
    attrs: axis
    dynamic: true
    shapes: symbolic(y)
    needs:
      the importer cannot join tensors whose other dims it cannot show to be equal: >
        all(static(v) or [d for i, d in enumerate(shape(v)) if i != axis(y, axis)]
                      == [d for i, d in enumerate(shape(y)) if i != axis(y, axis)] for v in inputs)
      the importer cannot show two expressions for a dim to be equal: provably_equal(y)
  Split:
    attrs: axis split num_outputs
    const: split
    outputs: 1000000
    dynamic: static(x, axis)
    needs:
      the importer fails on a single part: len(outputs) >= 2
  Slice:
    since: 10
    reads: starts ends
    const: axes steps
    dynamic: true
    shapes: symbolic(y) or not symbolic(x) and not any(symbolic(v) == 'dim' for v in inputs)
    needs:
      the importer needs bounds that are constant, or computed plainly from Shape nodes: >
        all(const(v) or symbolic(v) for v in (starts, ends))
      the importer loses the length of a slice of a dynamic dim: >
        not (const(starts) and const(ends)) or static(x, *[s[0] for s in slices(y)]) or not is_read(y)
      the importer takes computed bounds to lie within the tensor: >
        const(starts) and const(ends) or all(
          step > 0 and start >= 0 and dim(y, i) == (end - start + step - 1) // step
          for i, start, end, step in slices(y))
  Gather:
    attrs: axis
    dynamic: true
    shapes: not any(symbolic(v) == 'dim' for v in inputs)
  Expand:
    reads: shape
    dynamic: true
    shapes: not symbolic(x)
    needs:
      the importer needs a constant shape, or one computed plainly from Shape nodes: >
        const(shape) and static(x) or symbolic(shape)
      the importer broadcasts one way only: >
        aligned(x, elements(shape)) and (const(shape) or elements(shape) == shape(y))
  ConstantOfShape:
    attrs: value
    reads: input
    empty: true
    dynamic: true
    shapes: symbolic(x) == 'shape'
    needs:
      the importer needs a constant shape, or one computed plainly from Shape nodes: const(x) or symbolic(x)
      the importer cannot fill a scalar: rank(y) >= 1
  Tile: {const: repeats, dynamic: true}
  Range:
    reads: start limit delta
    dynamic: true
    shapes: all(symbolic(v) != 'shape' and (const(v) or rank(v) == 0) for v in inputs)
    erases: not all(const(v) for v in inputs) and all(const(v) or known(v) for v in inputs)
