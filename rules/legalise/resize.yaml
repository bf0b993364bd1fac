# Normal form: a Resize of opset 11 or later that names its mode and covers every axis.
- pass: nn.resize.respell-resize
- pass: nn.resize.repeat-pixels
- pass: nn.resize.resize-by-gather
- pass: nn.resize.resize-to-given-size

# The native op if it can be had, and the general lowering last.
- order: respell-resize > repeat-pixels > resize-by-gather > resize-to-given-size
