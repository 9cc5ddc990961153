"""What a broker counts about its replicas, for its metrics. No decision depends on these."""

from dataclasses import dataclass
from weakref import WeakValueDictionary


@dataclass(slots=True, weakref_slot=True)
class Traffic:
    """Of one topic, with clients only."""

    bytes_in: int = 0
    records_in: int = 0
    bytes_out: int = 0
    console_bytes_out: int = 0
    """A part of `bytes_out`."""
    writes: int = 0
    failed_writes: int = 0
    fetches: int = 0
    failed_fetches: int = 0

    def note_fetch(self, size: int, error_code: int) -> None:
        self.bytes_out += size
        self.fetches += 1
        self.failed_fetches += bool(error_code)


class ReplicaMetrics:
    def __init__(self) -> None:
        self.isr_expansions = self.isr_shrinks = self.failed_isr_updates = 0
        self.topics: WeakValueDictionary[str, Traffic] = WeakValueDictionary()
        """An entry lasts as long as any replica of its topic."""
