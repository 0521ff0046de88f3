"""The game Tetris."""

from selfgym.games.tetris.game import Tetris

__all__ = ["Tetris"]
