ops:
  # The importer puts all but the last op of each branch ahead of the If, so both branches run.
  If:
    attrs: then_branch else_branch
    outputs: 1000000
    empty: true
    dynamic: >
      all(shape(a) == shape(b) or not is_read(v)
          for a, b, v in zip(results(then_branch), results(else_branch), outputs))
      and (not from_dims(cond) or all(
        static(v) or shape(v) in [shape(r) for r in results(then_branch)]
        for v in tensors(then_branch) + tensors(else_branch)))
    needs:
      the importer runs both branches, and one may fail on an index or divisor meant for the other: >
        not needs_guard(then_branch, cond) and not needs_guard(else_branch, cond)
      the importer compiles both branches, and one cannot run with these shapes: >
        not fails(then_branch) and not fails(else_branch)
  BatchNormalization LayerNormalization Dropout:
    needs:
      the importer takes a tuple for the result of this op inside a branch: not is_nested(y)
