"""The shipped bundle: rebuilding it from the public measurements, and measuring how good it is."""
