"""Prompt layout, reply reading and the episode loop."""
