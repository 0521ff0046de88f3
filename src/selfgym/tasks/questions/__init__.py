"""Question sets: reading them, and asking one."""
