"""What clients were told, and whether the final log bears it out."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple


class Placed(NamedTuple):
    """Every write has a value of its own, so the value names the record."""

    partition: int
    offset: int
    value: bytes

    @property
    def place(self) -> str:
        return f"partition {self.partition} offset {self.offset}"


@dataclass
class History:
    acknowledged: set[Placed] = field(default_factory=set)
    failed: dict[bytes, str] = field(default_factory=dict)
    """Writes that ended in an error, and so may or may not be in the log."""
    seen: set[Placed] = field(default_factory=set)
    client_errors: list[str] = field(default_factory=list)


def check(history: History, log: Sequence[Placed]) -> list[str]:
    """Return a line for each broken promise."""
    copies: defaultdict[bytes, list[Placed]] = defaultdict(list)
    for record in log:
        copies[record.value].append(record)
    present = set(log)
    sent = {record.value for record in history.acknowledged} | history.failed.keys()

    findings = [] if history.acknowledged else ["idle: no write was acknowledged"]
    for record in sorted(history.acknowledged - present):
        promise = f"{record.value!r} was acknowledged at {record.place}"
        if elsewhere := copies.get(record.value):
            findings.append(f"moved: {promise}, and is at {elsewhere[0].place}")
        else:
            findings.append(f"lost: {promise}")
    for value, found in copies.items():
        if len(found) > 1:
            findings.append(f"doubled: {value!r} is at {', '.join(each.place for each in found)}")
        if value not in sent:
            findings.append(f"invented: {value!r} is at {found[0].place}, and was never sent")
    for record in sorted(history.seen - present):
        findings.append(f"vanished: a reader saw {record.value!r} at {record.place}")
    return findings + [f"client: {error}" for error in history.client_errors]
