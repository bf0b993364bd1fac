"""The half of `compile` that runs in TVM's Python, where onnx-rewrite need not be installed.

These modules import each other relatively, and nothing else of ours but `worker.py`. They keep to
Python 3.8, which vendors' SDKs still ship. `jobs.py` starts `main.py`.
"""
