"""From an ONNX file to Relax: our converters before TVM's, and weights as handles."""
