"""Starts a script under a plan."""
