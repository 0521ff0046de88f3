"""A JSON object that remembers which of its keys were read, so that none is dropped unseen."""

from collections.abc import Iterator
from typing import Any, TypeVar

from selfgym.core.errors import InputError

T = TypeVar("T")
_KINDS = {int: "a whole number", bool: "true or false", str: "text", list: "a list", dict: "an object"}


class Keys:
    def __init__(self, data: object, file: str, path: str = "") -> None:
        if not isinstance(data, dict):
            raise InputError(f"{file}: {path or 'a SEAGym config'} must be an object, in curly brackets.")
        self.data: dict[str, Any] = data
        self.path = path
        self._file = file
        self._read: dict[str, list[Keys]] = {}

    def get(self, key: str, kind: type[T]) -> T | None:
        self._read.setdefault(key, [])
        value = self.data.get(key)
        digits = str(value).removesuffix(".0") if type(value) in (str, float) else ""
        if kind is int and digits.isdecimal() and len(digits) < 19:
            value = int(digits)
        if value is not None and type(value) is not kind:
            raise InputError(f"{self._file}: {self.name(key)} = {value!r:.80}: it should be {_KINDS[kind]}.")
        return value

    def value(self, key: str, default: T) -> T:
        found = self.get(key, type(default))
        return default if found is None else found

    def required(self, key: str) -> str:
        if not (text := self.get(key, str)):
            raise InputError(f'{self._file}: "{self.name(key)}" is missing. Is this a SEAGym config?')
        return text

    def table(self, key: str) -> "Keys":
        if not self._read.get(key):
            self._read[key] = [Keys(self.get(key, dict) or {}, self._file, self.name(key))]
        return self._read[key][0]

    def tables(self, key: str) -> list["Keys"]:
        items = enumerate(self.get(key, list) or [])
        self._read[key] = [Keys(item, self._file, f"{self.name(key)}[{index}]") for index, item in items]
        return self._read[key]

    def expect(self, key: str, usual: object) -> None:
        """Counts a key as read only if it has the one value that we follow."""
        if self.data.get(key) == usual:
            self.skip(key)

    def skip(self, *keys: str) -> None:
        self._read.update({key: [] for key in keys})

    def name(self, key: str) -> str:
        return f"{self.path}.{key}".removeprefix(".")

    def unread(self) -> Iterator[tuple[str, list[str]]]:
        """Each object's path, and those of its keys that say something and were not read."""
        if keys := [
            k for k, value in self.data.items() if k not in self._read and value not in (None, {}, [])
        ]:
            yield self.path, keys
        for children in self._read.values():
            for child in children:
                yield from child.unread()
