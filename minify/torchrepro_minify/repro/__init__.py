"""The file that ships: its check, its formatting and its proof."""
