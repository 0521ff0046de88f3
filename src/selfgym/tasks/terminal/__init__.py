"""Terminal tasks in Harbor's folder format, played in the built-in sandbox."""
