"""Many graphs at once."""
