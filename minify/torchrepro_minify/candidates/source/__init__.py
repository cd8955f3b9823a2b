"""Candidates made from the user's own Python."""
