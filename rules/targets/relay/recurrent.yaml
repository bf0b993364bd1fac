# The importer unrolls these layers itself.
ops:
  LSTM GRU RNN:
    since: 7
    attrs: hidden_size direction activations layout
    outputs: 2
    dynamic: static(x, 0, 2) and initial_h is not None and all(not erased(v) for v in inputs)
  LSTM: {outputs: 3}
  GRU: {attrs: linear_before_reset}

defects:
  rnn-reverse:
    ops: LSTM GRU RNN
    reason: the importer runs a reverse layer forwards
    unless: direction != 'reverse'
    example: >-
      (float[3,1,2] x, float[1,2,2] w) => (y) {
      y = RNN<hidden_size = 2, direction = "reverse">(x, w, w) }
  rnn-layout:
    ops: LSTM GRU RNN
    reason: the importer fails on layout=1
    unless: layout == 0
    example: >-
      (float[1,3,2] x, float[1,2,2] w) => (y) { y = RNN<hidden_size = 2, layout = 1>(x, w, w) }
  rnn-sequence-lengths:
    ops: LSTM GRU RNN
    reason: the importer ignores sequence_lens
    unless: >-
      sequence_lens is None or const(sequence_lens) and all(n == dim(x, 0) for n in flat(sequence_lens))
    example: >-
      (float[3,2,2] x, float[1,2,2] w) => (y) <int32[2] lengths = {1, 2}> { y = RNN<hidden_size = 2>(x,
      w, w, "", lengths) }
  rnn-activations:
    ops: LSTM GRU RNN
    reason: the importer is only sure of Sigmoid, Tanh and Relu
    unless: activations is None or all(name in ('Sigmoid', 'Tanh', 'Relu') for name in activations)
    releases: none
    example: >-
      (float[3,1,2] x, float[1,2,2] w) => (y) {
      y = RNN<hidden_size = 2, activations = ["Softplus"]>(x, w, w) }
  rnn-activation-count:
    ops: RNN
    reason: the importer needs one activation for each direction
    unless: not given(y, 'activations') or len(activations) == dim(W, 0)
    example: >-
      (float[3,1,2] x, float[1,2,2] w) => (y) {
      y = RNN<hidden_size = 2, activations = ["Tanh", "Tanh"]>(x, w, w) }
