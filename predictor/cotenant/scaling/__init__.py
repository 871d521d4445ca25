"""Data-parallel jobs: synchronization, placement and goodput."""
