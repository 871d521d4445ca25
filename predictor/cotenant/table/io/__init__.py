"""A table's files. `opening` and `saving` choose the format, and each format has a module."""
