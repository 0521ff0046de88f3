"""A Hugging Face model in this process, which both plays and trains."""

from selfgym.models.local.model import LocalModel

__all__ = ["LocalModel"]
