"""From Relax's ops to kernels: the layout of each tensor, packed weights, and our own sums."""
