"""Finding bugs and jobs by any part of their text, through each database's own index of trigrams."""
