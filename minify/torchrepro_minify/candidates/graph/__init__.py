"""Candidates made from a graph: straight-line torch calls on described inputs."""
