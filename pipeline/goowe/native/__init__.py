"""Numba kernels, structs and vectors: the only code that handles raw pointers."""
