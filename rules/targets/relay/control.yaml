ops:
  If:
    attrs: then_branch else_branch
    outputs: 1000000
    empty: true
    erases: any(erased(v) for v in results(then_branch) + results(else_branch))
    dynamic: >
      all([d if is_number(d) and not erased(a) else -1 for d in shape(a)]
          == [d if is_number(d) and not erased(b) else -1 for d in shape(b)]
          for a, b in zip(results(then_branch), results(else_branch)))
    needs:
      the importer compiles both branches, and one cannot run with these shapes: >
        not fails(then_branch) and not fails(else_branch)
      the importer needs results of one shape from both branches: >
        all(not static(a) or not static(b) or shape(a) == shape(b)
            for a, b in zip(results(then_branch), results(else_branch)))
      the VM fails where it fuses a dynamic op with results that include a scalar: >
        len(outputs) == 1 or all(rank(v) >= 1 for v in outputs)
        or all(not is_read(v) or stays_static(v) for v in outputs)

  Loop:
    since: 11
    attrs: body
    outputs: 1000000
    erases: len(outputs) > len(inputs) - 2 or any(erased(v) for v in inputs)
    dynamic: >
      all(shape(a) == shape(b) and not erased(a) and not erased(b)
          for a, b in zip(inputs[2:], results(body)[1:]))
    needs:
      the importer needs both a trip count and a condition, as scalars: >
        M is not None and cond is not None and rank(M) == 0 and rank(cond) == 0
      the importer needs a body whose counter and condition are scalars: >
        all(rank(v) == 0 for v in parameters(body)[:2] + results(body)[:1])
      the importer needs every carried value to keep its shape: >
        all(rank(a) == rank(b) and (not static(a) or shape(a) == shape(b))
            for a, b in zip(inputs[2:], results(body)[1:]))
      the importer loses shapes in the body that unrolling would show: >
        not const(M) or all(static(v) for v in tensors(body))
      the importer collects no scalars and no 64-bit numbers in a scan output: >
        all(rank(v) >= 1 and bits(v) < 64 for v in results(body)[len(inputs) - 1:])
      the VM fails where it fuses a scalar with the growth of a scan output: not risky_rows(y)
      the VM fails where it fuses a dynamic op with the results of a Loop: >
        all(has_barrier(v) or stays_static(v) for v in outputs)
      the importer gets the shape of a scan output wrong after no iteration: >
        all(not is_output(v) or prod(shape(v)[1:]) == 1 or trips(y) is not None and trips(y) >= 1
            for v in outputs[len(inputs) - 2:])
  Scan:
    since: 9
    attrs: body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions
    outputs: 1000000
    needs:
      the importer needs a body with two outputs or more: len(outputs) >= 2
      the importer loses shapes in the body that unrolling would show: all(static(v) for v in tensors(body))
      the compiler fails on a scalar state that is read afterwards: all(rank(v) >= 1 or not is_read(v) for v in outputs)
      the VM fails where it fuses a dynamic op with the results of a Scan: >
        all(not is_read(v) or stays_static(v) for v in outputs)
  If Loop Scan:
    needs:
      the importer loses an input that is first read inside a subgraph: not loose_inputs(y)
