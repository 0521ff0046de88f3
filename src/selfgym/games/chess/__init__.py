"""The game Chess."""
