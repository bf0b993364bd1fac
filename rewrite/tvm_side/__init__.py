"""All that runs in TVM's Python, where onnx-rewrite need not be installed.

These modules import each other and `runtime/` relatively, and nothing else of ours. Those that
Relay needs keep to Python 3.8, which vendors' SDKs still ship. `backends/process.py` starts
`server.py`.
"""
