"""Celery tasks, leases and the sandbox."""
