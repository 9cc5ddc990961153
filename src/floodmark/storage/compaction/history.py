"""When each part of a log was first compacted. Losing this costs work and delay, never data."""

from msgspec import DecodeError, Struct, json

from floodmark.storage.files import read_file, write_file
from floodmark.storage.log import CLEANING_FILE, Log


class History(Struct):
    rounds: list[tuple[int, int]] = []
    """The offset that each round reached, and when."""
    first_waiting: int | None = None
    """The first tombstone or marker that is kept only because its time has not come."""

    @property
    def cleaned_offset(self) -> int:
        return self.rounds[-1][0] if self.rounds else 0

    def cleaned_by(self, time: int) -> int:
        return max((offset for offset, when in self.rounds if when <= time), default=0)

    def add_round(self, offset: int, now: int, forget_before: int) -> None:
        oldest = self.cleaned_by(forget_before)
        self.rounds = [each for each in self.rounds if each[0] >= oldest]
        if offset > self.cleaned_offset:
            self.rounds.append((offset, now))


def read_history(log: Log) -> History:
    disk, path = log.world.disk, f"{log.directory}/{CLEANING_FILE}"
    try:
        history = json.decode(read_file(disk, path) or b"{}", type=History)
    except DecodeError:
        return History()
    if history.cleaned_offset > log.end_offset:
        # Other records will take these offsets, and must not pass for compacted.
        disk.remove(path)
        disk.sync_now(log.directory)
        return History()
    return history


def write_history(log: Log, history: History) -> None:
    write_file(log.world.disk, f"{log.directory}/{CLEANING_FILE}", json.encode(history))
    log.cleaned_offset = history.cleaned_offset
