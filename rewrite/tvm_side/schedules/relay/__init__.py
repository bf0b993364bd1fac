"""Relay's CPU kernels, as tensor expressions and their schedules: float32, static shapes."""
