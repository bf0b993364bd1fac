"""Errors, limits and wording, for every layer."""
