"""The metrics as level rules, the cascade that runs them, and the distance of one pair."""
