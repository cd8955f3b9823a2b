"""Runs plans in the target interpreter, within limits, and reads back what they journaled."""
