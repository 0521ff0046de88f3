"""The game Nullify."""
