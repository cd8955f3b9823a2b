"""The SQL store, which is the truth, and the broker that tells workers to look at it."""
