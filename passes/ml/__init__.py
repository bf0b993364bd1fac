"""The ops of ai.onnx.ml."""
