"""Kernels and their schedules for Relax, a folder for each kind of device."""
