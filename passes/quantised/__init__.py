"""Quantised ops and narrow types. Weights stay small."""
