"""The passes of the opt-in `strict` set."""
