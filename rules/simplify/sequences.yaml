# Normal form: a sequence or an optional whose contents are known is its tensors.
- pass: sequences.read-known-sequence
- pass: sequences.split-into-known-sequence
- pass: sequences.map-known-sequence
- pass: sequences.read-known-optional
- pass: sequences.index-sequence-as-tensor
