"""Graphs and tensors as text and bytes."""
