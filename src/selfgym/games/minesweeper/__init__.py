"""The game Minesweeper."""

from selfgym.games.minesweeper.game import Minesweeper

__all__ = ["Minesweeper"]
