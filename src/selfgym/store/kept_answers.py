"""The answers of episodes that cannot be replayed, kept for when their grading works again."""

from typing import Any

from selfgym.store.reader import Reader
from selfgym.store.writer import Store


def kept_answer(reader: Reader, episode: int) -> dict[str, Any] | None:
    kept: dict[str, Any] | None = reader.database.get_meta(
        reader.condition_id, f"answer of episode {episode}"
    )
    return kept


def keep_answer(store: Store, episode: int, answer: dict[str, Any]) -> None:
    store.database.set_meta(store.condition_id, f"answer of episode {episode}", answer)
