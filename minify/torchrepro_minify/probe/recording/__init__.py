"""Journals what a script and the compiler do."""
