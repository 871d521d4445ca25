"""GPU specifications and names."""
