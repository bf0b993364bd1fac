"""Passes over scheduled loops, for what no schedule primitive can say."""
