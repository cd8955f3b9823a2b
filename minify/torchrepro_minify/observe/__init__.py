"""The runs of the user's script: compiled, eager and shadow."""
