"""Fitting and evaluating the model of data-parallel jobs."""
