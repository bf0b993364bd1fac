# Normal form: a Resize of opset 11 or later that names its mode and covers every axis.
- pass: resize.respell-resize
- pass: resize.repeat-pixels
- pass: resize.resize-by-gather
- pass: resize.resize-to-given-size
