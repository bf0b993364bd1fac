# Our importer runs one branch of an If, and a Loop for as many steps as it takes.
without_defects:
  - if-runs-both-branches if-runs-on-other-sizes window-in-branch part-folded-in-branch
  - tuple-result-in-branch

ops:
  If:
    dynamic: true
    erases: >
      any(erased(v) for v in results(then_branch) + results(else_branch))
      and not any(has_own_dim(v) for v in outputs)
  Loop:
    attrs: body
    outputs: 1000000
    dynamic: true
    empty: true
    # The count of rows gets a symbol of its own, also where we know it.
    erases: len(outputs) > len(parameters(body)) - 2 and not any(has_own_dim(v) for v in outputs)
  LSTM GRU RNN:
    since: 7
    dtypes: float32
    attrs: hidden_size direction activations linear_before_reset
    outputs: 3
    dynamic: static(x, 2)

defects:
  recurrent-cell:
    ops: LSTM GRU RNN
    reason: our kernel takes constant weights, the usual activations and no peepholes
    let: |
      usual = ['Tanh'] if producer(y) == 'RNN' else ['Sigmoid', 'Tanh', 'Tanh'][:2 + (producer(y) == 'LSTM')]
      is_usual = activations is None or activations in [usual, usual + usual]
    unless: is_usual and const(W) and const(R) and const(B) and operand(y, 7) is None
    example: (float[3,1,2] x, float[1,2,2] w) => (y) { y = RNN<hidden_size = 2>(x, w, w) }
