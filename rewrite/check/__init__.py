"""`onnx-rewrite check`: judge the models of a repo as they stand, and fix them in place."""
