"""Terminal tasks in Harbor's folder format, played in the built-in sandbox."""

from selfgym.tasks.terminal.environment import TerminalEnvironment
from selfgym.tasks.terminal.task import TaskFile, TerminalTask, find_tasks

__all__ = ["TaskFile", "TerminalEnvironment", "TerminalTask", "find_tasks"]
