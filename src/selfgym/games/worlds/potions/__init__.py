"""The world Potions."""
