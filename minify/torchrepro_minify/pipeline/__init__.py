"""The steps of a job, in order: observe, diagnose, capture, reduce, verify, explain, publish."""
