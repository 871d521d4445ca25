"""Reading an ONNX file into a graph, with no torch and no need for its weights.

`parsing` gives a flat list of operators. `evaluation` works out every shape at given sizes.
`lowering` turns one evaluation into nodes, and `importer` fits the shapes of several to formulas.
"""
