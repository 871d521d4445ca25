"""A bundle for a user's own cluster, from an earlier bundle and their runs."""
