"""Measured runs, and what training makes of them."""
