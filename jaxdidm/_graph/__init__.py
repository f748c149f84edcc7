"""The `Graph` pytree, its validation and its padding."""
