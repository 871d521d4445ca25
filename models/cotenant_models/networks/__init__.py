"""The E-GGAT layer, the two networks made of it, and their export."""
