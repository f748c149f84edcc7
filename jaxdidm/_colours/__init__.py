"""Colour refinement, which lets equivalent nodes share their problems."""
