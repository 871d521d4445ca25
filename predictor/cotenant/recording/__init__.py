"""Measuring a real job."""
