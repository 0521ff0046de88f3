"""Containers on Docker or Podman, for tasks that need their real image."""

from selfgym.machines.container.container import Container
from selfgym.machines.container.engine import Engine, find_engine, known_engine
from selfgym.machines.container.images import Image, ImageSource, MissingImage, provide_image

__all__ = [
    "Container",
    "Engine",
    "Image",
    "ImageSource",
    "MissingImage",
    "find_engine",
    "known_engine",
    "provide_image",
]
