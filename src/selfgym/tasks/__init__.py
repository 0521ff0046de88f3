"""Questions and terminal tasks."""
