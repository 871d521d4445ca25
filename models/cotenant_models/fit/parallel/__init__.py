"""Fitting the links and constants of jobs on several GPUs."""
