"""Compares what a job sent with what it read, under the names that Jepsen gives the anomalies."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from floodmark.errors import UsageError

_SHOWN_OF_EACH_KIND = 5
_MAX_VALUE = 80


class Record(NamedTuple):
    """A value, with its place if that is known."""

    value: Hashable
    partition: int | None = None
    offset: int | None = None
    topic: str | None = None


class Anomaly(NamedTuple):
    name: str
    """lost-write, duplicate, inconsistent-offsets, aborted-read or unexpected-read."""
    value: Hashable
    description: str


@dataclass(frozen=True, slots=True, repr=False)
class Report:
    """True if all is well, so `assert compare(sent, read)` shows what went wrong."""

    anomalies: tuple[Anomaly, ...]

    @property
    def names(self) -> set[str]:
        return {each.name for each in self.anomalies}

    def __bool__(self) -> bool:
        return not self.anomalies

    def __repr__(self) -> str:
        counts = Counter(each.name for each in self.anomalies)
        lines = [", ".join(f"{count} {name}" for name, count in counts.items()) or "no anomalies"]
        for name in counts:
            found = [each.description for each in self.anomalies if each.name == name]
            lines += [f"{name}: {each}" for each in found[:_SHOWN_OF_EACH_KIND]]
        return "\n".join(lines)


def compare(
    sent: Iterable[Any],
    read: Iterable[Any],
    *,
    uncertain: Iterable[Any] = (),
    aborted: Iterable[Any] = (),
) -> Report:
    """Check that each acknowledged write was read once, and nothing else was.

    `sent` were acknowledged. `uncertain` ended in an error, so they may be read or not. `aborted`
    must not be. An item is a plain value, a `Record`, or a message of a Kafka client. Where
    offsets are known, reading one twice is no duplicate. Text equals its UTF-8 bytes.
    """
    writes, reads = _Copies(sent), _Copies(read)
    maybe, never = _Copies(uncertain), _Copies(aborted)
    anomalies = list(_inconsistent_offsets([*writes.records, *reads.records]))
    for value in dict.fromkeys([*writes.counts, *reads.counts]):
        least, found = writes.counts[value], reads.counts[value]
        most = least + maybe.counts[value]
        places = sorted({*writes.places[value], *reads.places[value]})
        shown = _shown(value) + "".join(f", at {_place(*each)}" for each in places)
        if found < least:
            text = f"{shown}: acknowledged {_times(least)}, and read {_times(found)}"
            anomalies.append(Anomaly("lost-write", value, text))
        elif found > most and never.counts[value]:
            anomalies.append(Anomaly("aborted-read", value, f"{shown}: aborted, and yet read"))
        elif not most:
            anomalies.append(Anomaly("unexpected-read", value, f"{shown}: read, and never sent"))
        elif (copies := max(found, len(places))) > most:
            text = f"{shown}: sent {_times(most)}, and stored {_times(copies)}"
            anomalies.append(Anomaly("duplicate", value, text))
    return Report(tuple(anomalies))


class _Copies:
    def __init__(self, items: Iterable[Any]) -> None:
        self.records = [_record(each) for each in items]
        self.counts: Counter[Hashable] = Counter()
        self.places: defaultdict[Hashable, set[tuple[int, int]]] = defaultdict(set)
        seen = set()
        for record in self.records:
            if record.offset is None or record not in seen:
                self.counts[record.value] += 1
            if record.offset is not None:
                seen.add(record)
                self.places[record.value].add((record.partition or 0, record.offset))


def _inconsistent_offsets(records: list[Record]) -> Iterator[Anomaly]:
    one_topic = len({each.topic for each in records} - {None}) <= 1
    values: defaultdict[tuple[str | None, int, int], dict[Hashable, None]] = defaultdict(dict)
    for value, partition, offset, topic in records:
        if offset is not None:
            values[None if one_topic else topic, partition or 0, offset][value] = None
    for (_, partition, offset), found in values.items():
        if len(found) > 1:
            text = f"{_place(partition, offset)} held {' and '.join(map(_shown, found))}"
            yield Anomaly("inconsistent-offsets", next(iter(found)), text)


def _record(item: Any) -> Record:
    fields: list[Any] = [item, None, None, None]
    if hasattr(item, "value") and hasattr(item, "offset"):
        # confluent-kafka has methods where the other clients have attributes.
        fields = [getattr(item, name, None) for name in Record._fields]
        fields = [each() if callable(each) else each for each in fields]
    value, partition, offset, topic = fields
    if isinstance(value, str):
        value = value.encode(errors="surrogatepass")
    elif isinstance(value, bytearray | memoryview):
        value = bytes(value)
    try:
        hash(value)
    except TypeError:
        raise UsageError(f"cannot compare {_shown(value)}: give its bytes, or an id") from None
    return Record(value, partition, None if offset is None or offset < 0 else offset, topic)


def _shown(value: object) -> str:
    text = repr(value)
    return text if len(text) <= _MAX_VALUE else text[:_MAX_VALUE] + "..."


def _place(partition: int, offset: int) -> str:
    return f"partition {partition} offset {offset}"


def _times(count: int) -> str:
    return {0: "never", 1: "once", 2: "twice"}.get(count, f"{count} times")
