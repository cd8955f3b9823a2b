"""Compiled code gives its caller something else than eager does."""
