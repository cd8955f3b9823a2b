"""Programs that may show a fault, the passes that shrink them, and their text."""
