"""From experiment file to plan to scheduler."""
