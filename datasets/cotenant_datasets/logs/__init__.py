"""Monitor logs, joined with a list of what ran where and when, as runs."""
