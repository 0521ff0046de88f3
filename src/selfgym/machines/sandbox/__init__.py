"""The built-in sandbox, which is made of bubblewrap containers and needs no engine."""

from selfgym.machines.sandbox.layout import hide
from selfgym.machines.sandbox.sandbox import Sandbox, has_sandbox, require_sandbox, run_once

__all__ = ["Sandbox", "has_sandbox", "hide", "require_sandbox", "run_once"]
