# The importer unrolls these layers itself.
ops:
  LSTM GRU RNN:
    since: 7
    attrs: hidden_size direction activations layout
    outputs: 2
    dynamic: static(x, 0, 2) and initial_h is not None and all(not erased(v) for v in inputs)
    needs:
      the importer runs a reverse layer forwards: direction != 'reverse'
      the importer fails on layout=1: layout == 0
      the importer ignores sequence_lens: >
        sequence_lens is None or const(sequence_lens) and all(n == dim(x, 0) for n in flat(sequence_lens))
      the importer is only sure of Sigmoid, Tanh and Relu: >
        activations is None or all(name in ('Sigmoid', 'Tanh', 'Relu') for name in activations)
  LSTM: {outputs: 3}
  GRU: {attrs: linear_before_reset}
  RNN:
    needs:
      the importer needs one activation for each direction: >
        not given(y, 'activations') or len(activations) == dim(W, 0)
