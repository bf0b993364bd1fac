"""Relay's kernels for the CPU, as tensor expressions and their schedules; float32, static shapes."""
