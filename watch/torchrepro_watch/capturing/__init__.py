"""Writes what the watch has seen as a capture, even where the process dies."""
