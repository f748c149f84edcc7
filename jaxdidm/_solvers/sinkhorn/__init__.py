"""Sinkhorn with bounds, on JAX's device."""
