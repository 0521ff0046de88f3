"""Ways to turn experience into a new snapshot."""
