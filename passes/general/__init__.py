"""Passes for any op, or for the model as a whole."""
