"""The com.microsoft ops that onnxruntime's optimiser and quantiser write."""
