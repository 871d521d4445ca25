"""A model as operators and tensors: the form, its file, and the ways to get one."""
