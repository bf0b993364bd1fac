version: 1
doc: Run onnxsim first. Needs the extra `onnxsim`.
rules:
  - pass: general.onnxsim.run-onnxsim
