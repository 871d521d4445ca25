"""Fitting each part of the model to its examples."""
