"""Telling a wrong result from rounding."""
