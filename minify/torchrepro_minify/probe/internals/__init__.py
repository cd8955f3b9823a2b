"""Every use of a private torch API. `tests/engine/test_internals.py` names what a torch release has moved."""
