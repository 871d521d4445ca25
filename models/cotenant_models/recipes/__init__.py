"""One pipeline from runs to a bundle, and the two recipes that fill it in."""
