"""Batches of small transport problems, and two ways to solve them. Nothing here knows graphs."""
