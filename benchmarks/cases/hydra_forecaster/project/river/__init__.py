"""River-level forecasting."""
