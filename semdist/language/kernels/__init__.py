"""Numba kernels of the syntactic model."""
