"""The one table format that scoring, training and evaluation read."""
