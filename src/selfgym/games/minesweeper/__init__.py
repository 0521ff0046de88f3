"""The game Minesweeper."""
