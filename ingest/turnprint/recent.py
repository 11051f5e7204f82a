"""A bounded cache whose hits cost a dict look-up.

An LRU's bookkeeping on every message of a long history would cost more than all the rest of a call's encoding.
"""

from typing import Generic, TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


class Recent(Generic[Key, Value]):
    """Holds two generations. When the newer has half of the capacity, the older is dropped."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._weight = 0
        self._newer: dict[Key, Value] = {}
        self._older: dict[Key, Value] = {}

    def get(self, key: Key) -> Value | None:
        """Put what you get again, to keep it."""
        return self._newer.get(key) or self._older.get(key)

    def get_newest(self, keys: list[Key]) -> list[Value | None]:
        """Those that need no putting again."""
        return list(map(self._newer.get, keys))

    def put(self, key: Key, value: Value, weight: int) -> None:
        if self._weight > self._capacity // 2:
            self._older, self._newer, self._weight = self._newer, {}, 0
        self._newer[key] = value
        self._weight += weight
