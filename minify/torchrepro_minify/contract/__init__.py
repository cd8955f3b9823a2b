"""The plain data that crosses the engine's edge. Nothing here imports the rest of the engine."""
