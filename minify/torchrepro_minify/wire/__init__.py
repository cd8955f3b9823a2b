"""What crosses between the controller and the probe. Both sides import it, so it needs only the standard library."""
