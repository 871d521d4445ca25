"""Predictions against measurements: errors, coverage and the widths of intervals."""
