"""The built-in sandbox, which is made of bubblewrap containers and needs no engine."""

from selfgym.machines.sandbox.layout import hide
from selfgym.machines.sandbox.sandbox import Sandbox, require_sandbox, run_once

__all__ = ["Sandbox", "hide", "require_sandbox", "run_once"]
