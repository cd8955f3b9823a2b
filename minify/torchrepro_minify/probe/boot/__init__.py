"""The only folder of the probe that goes on PYTHONPATH."""
