"""The game Plants vs. Zombies."""
