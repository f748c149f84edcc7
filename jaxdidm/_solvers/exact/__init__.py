"""The network simplex, compiled by numba."""
