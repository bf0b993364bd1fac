"""`onnx-rewrite check`: judge the models of a repo as they stand, and mend them in place."""
