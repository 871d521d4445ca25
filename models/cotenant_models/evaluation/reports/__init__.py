"""Errors as tables, pictures and pages."""
