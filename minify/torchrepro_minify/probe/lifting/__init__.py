"""Copying a running function, and what it needs, into one file."""
