"""The fast pipeline for NVIDIA GPUs."""
