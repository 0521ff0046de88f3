"""Question sets: reading them, asking one, and grading the answer."""
