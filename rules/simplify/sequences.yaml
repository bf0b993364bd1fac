# Normal form: a sequence or an optional whose contents are known is its tensors.
- pass: control.sequences.read-known-sequence
- pass: control.sequences.split-into-known-sequence
- pass: control.sequences.map-known-sequence
- pass: control.sequences.read-known-optional
- pass: control.sequences.index-sequence-as-tensor
- pass: control.sequences.collect-list-as-scan-output
- pass: control.sequences.join-slices-by-transpose
- order: read-known-sequence > join-slices-by-transpose
