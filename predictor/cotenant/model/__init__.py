"""The model: formulas and networks, from a graph to the figures of a shared GPU. Nothing here keeps state."""
