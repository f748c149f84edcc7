"""Batches of small transport problems. Nothing here knows of graphs."""
