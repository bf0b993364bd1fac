"""Rules that make the ops which the fast pipeline has kernels for."""
