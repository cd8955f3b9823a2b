"""Checking uploads, in such a way that a heavy one holds up nothing else."""
