"""A bundle for a user's own cluster, from their runs and an earlier bundle."""
