"""Candidates made from a graph: straight-line torch calls on described inputs.

A graph carries the statements that register its custom ops, and the bodies of its control flow as functions. The result
of an op that cannot be printed becomes an input. Forward-mode tangents, and nested and subclass tensors, are left to
the source route.
"""
