"""The recurrence, its two ways through a pair of graphs, and `distance` and `solve`."""
