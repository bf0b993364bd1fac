version: 1
doc: >
  Opt in with `--rules fuse,default`. Decomposed normalisations, GELU and attention become the
  standard op, where the target supports that op. The opset is raised if the target loses nothing by it.
rules:
  - include: ../fuse/
