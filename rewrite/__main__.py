from onnx_rewrite.cli.main import entry

entry()
