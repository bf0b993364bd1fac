"""Convolutions, pools, normalisations and the other layers."""
