"""The game Snake."""

from selfgym.games.snake.game import Snake

__all__ = ["Snake"]
