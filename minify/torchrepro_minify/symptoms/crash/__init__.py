"""Eager works; compiled raises or dies by a signal."""
