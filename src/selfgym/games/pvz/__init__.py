"""The game Plants vs. Zombies."""

from selfgym.games.pvz.game import PvZ

__all__ = ["PvZ"]
