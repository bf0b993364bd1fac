version: 1
doc: Relax of Apache TVM 0.27 on an NVIDIA GPU, as `tvm.compile` builds for one.
extends: relax
device: cuda
