"""The bundle that comes with the package, from the public measurements."""
