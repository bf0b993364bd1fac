"""The passes of the sets `strict` and `fast-math`."""
