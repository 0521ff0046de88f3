"""Where model-written code runs."""

from selfgym.sandbox.box import Sandbox, require_sandbox, run_once
from selfgym.sandbox.layout import hide
from selfgym.sandbox.output import Completed
from selfgym.sandbox.room import Limits
from selfgym.sandbox.scratch import remove_leftovers

__all__ = ["Completed", "Limits", "Sandbox", "hide", "remove_leftovers", "require_sandbox", "run_once"]
