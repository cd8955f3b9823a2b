"""Finds a patch that cures the script, and with it the cause of each fault and the faults that it hid."""
