"""The built-in terminal suite: tasks in Harbor's format, generated from a seed."""

from selfgym.tasks.builtin.suite import OOD_FAMILIES, generate, write_suite

__all__ = ["OOD_FAMILIES", "generate", "write_suite"]
