"""The zoo's networks that no library provides."""
