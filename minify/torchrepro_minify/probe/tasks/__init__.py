"""What a plan can ask for."""
