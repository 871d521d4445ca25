"""The model behind its caches, and the replies that every way in shares."""
