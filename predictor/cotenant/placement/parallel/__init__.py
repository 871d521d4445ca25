"""Choosing a set of cards for a data-parallel job."""
