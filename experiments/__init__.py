"""Benchmarks and experiments. Run one with `python -m experiments.NAME`."""
