"""What a broker counts about its replicas, for its metrics. No decision depends on these."""

from dataclasses import dataclass
from weakref import WeakValueDictionary


@dataclass(slots=True, weakref_slot=True)
class Traffic:
    """Of one topic, with clients only."""

    bytes_in: int = 0
    records_in: int = 0
    bytes_out: int = 0


class ReplicaMetrics:
    def __init__(self) -> None:
        self.isr_expansions = self.isr_shrinks = self.failed_isr_updates = 0
        self.topics: WeakValueDictionary[str, Traffic] = WeakValueDictionary()
        """An entry lasts as long as any replica of its topic."""
