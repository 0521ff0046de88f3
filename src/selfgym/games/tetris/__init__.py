"""The game Tetris."""
