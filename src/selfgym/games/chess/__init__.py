"""The game Chess."""

from selfgym.games.chess.game import Chess

__all__ = ["Chess"]
