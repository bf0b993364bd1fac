"""Loops, branches, recurrent layers and sequences."""
