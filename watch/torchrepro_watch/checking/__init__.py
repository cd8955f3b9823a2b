"""Sits between Dynamo and the compiled graphs, and decides which of their runs to compare with eager."""
