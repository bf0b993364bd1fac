"""Run a compiled library. It takes numpy and TVM's runtime, and nothing else of ours.

The work is done in `c/`, for C and Python alike. These modules also run in TVM's Python, so they
keep to Python 3.8.
"""
