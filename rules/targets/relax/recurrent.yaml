# The importer has no recurrent layers.
hints:
  LSTM GRU RNN: >
    a recurrent layer is unrolled only where its length is known and that takes at most 20,000
    nodes; otherwise run the sequence in pieces, passing the state on, or pin only the batch and
    let Relay loop over it, with --target relay
