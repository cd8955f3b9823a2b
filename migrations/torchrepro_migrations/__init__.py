"""The Alembic environment and the schema history."""
