"""From the runs of a script to a verdict."""
