"""The game Nullify."""

from selfgym.games.nullify.game import Nullify

__all__ = ["Nullify"]
