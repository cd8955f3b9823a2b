"""The loop that keeps the smallest failing candidate, and the runs that it is allowed."""
