"""Run models and hold their answers against each other."""
