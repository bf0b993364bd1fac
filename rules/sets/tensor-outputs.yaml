version: 1
doc: A classifier gives tensors of numbers, with its labels in the metadata. Add it to `default`.
rules:
  - pass: interface.classifiers.return-scores-as-tensor
