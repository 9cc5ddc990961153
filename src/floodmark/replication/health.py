"""What a replica knows to be wrong with its log or its disk. `repair.py` acts on it."""

from collections.abc import Callable

from floodmark.protocol.errors import ErrorCode
from floodmark.storage.damage import Damage
from floodmark.storage.errors import CorruptLog


class Health:
    def __init__(self, on_trouble: Callable[[], None]) -> None:
        self.suspects: dict[str, None] = {}
        """Files in which a read has failed, and whose segments have yet to be examined."""
        self.damage: list[Damage] = []
        self.has_no_good_copy = False
        self.refused_a_read = False
        """A read has met the damage since the lead was last handed over."""
        self.refused_a_write = False
        """Records were refused for a full disk."""
        self._on_trouble = on_trouble

    @property
    def is_good(self) -> bool:
        return not (self.suspects or self.damage or self.refused_a_write)

    def damage_at(self, offset: int, end_offset: int) -> Damage | None:
        overlapping = (
            each for each in self.damage if each.offset < end_offset and offset < each.end_offset
        )
        return next(overlapping, None)

    def report(self, error: CorruptLog) -> ErrorCode:
        """Return what to tell the reader: to try again, unless that is known to be useless."""
        self.refused_a_read = True
        if not any(error.path == each.path for each in self.damage):
            self.suspects[error.path] = None
            self._on_trouble()
        elif self.has_no_good_copy:
            return ErrorCode.CORRUPT_MESSAGE
        return ErrorCode.KAFKA_STORAGE_ERROR

    def report_full_disk(self) -> None:
        self.refused_a_write = True
        self._on_trouble()
