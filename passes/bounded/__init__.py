"""Sizes that depend on the data, held as tensors padded to an upper bound, and a count."""
