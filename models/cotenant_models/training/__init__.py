"""Fitting the networks and the sites to measured runs."""
