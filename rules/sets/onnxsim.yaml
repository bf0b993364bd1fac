version: 1
doc: Run onnxsim first. Needs the extra `onnxsim`.
rules:
  - pass: onnxsim.run-onnxsim
