"""`floodmark consume`."""

import json
import os
import signal
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer

from floodmark.cli.operating.shared import Partition, Topic, connected
from floodmark.cli.options import SchemaRegistry, Start
from floodmark.cli.tables import printable
from floodmark.errors import FloodmarkError, UsageError

if TYPE_CHECKING:
    from floodmark.admin.admin_client import Admin
    from floodmark.client.fetching import ConsumerRecord

TIMEOUT = 30.0
ELECTION_TIME = 3.0
"""A partition that has no leader for longer is offline."""
WAIT_MS = 300
QUIET_ROUNDS = 4
RECORDS_AT_ONCE = 500


@connected
def consume(
    admin: "Admin",
    topic: Topic,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Wait for more, until Ctrl-C.")
    ] = False,
    last: Annotated[
        int | None, typer.Option(min=0, help="Begin this many offsets before each partition's end.")
    ] = None,
    offset: Annotated[int | None, typer.Option(min=0, help="Begin at this offset.")] = None,
    start: Start = None,
    partition: Partition = None,
    max_records: Annotated[int | None, typer.Option(min=0, help="Stop after this many.")] = None,
    key_separator: Annotated[
        str | None, typer.Option(help="Print each key, then this text, before the value.")
    ] = None,
    uncommitted: Annotated[
        bool, typer.Option("--uncommitted", help="Also records of open and aborted transactions.")
    ] = False,
    raw: Annotated[
        bool, typer.Option("--raw", help="Write the bytes as they are: not decoded, nor escaped.")
    ] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="An object a line, with place, time, key and headers.")
    ] = False,
    schema_registry: SchemaRegistry = None,
    share_group: Annotated[
        str | None,
        typer.Option(help="Work in this share group, and accept each record once it is printed."),
    ] = None,
) -> None:
    """Print a topic's records, from its beginning to its present end."""
    from floodmark.admin.record_text import as_text, message_json
    from floodmark.registry.client import RegistryClient
    from floodmark.registry.decoding import RecordDecoder

    if sum(each is not None for each in (last, offset, start)) > 1:
        raise UsageError("give only one of --last, --offset and --from")
    if as_json and (raw or key_separator is not None):
        raise UsageError("--json goes with neither --raw nor --key-separator")
    most = sys.maxsize if max_records is None else min(max_records, sys.maxsize)
    messages: Iterable[ConsumerRecord]
    if share_group is None:
        spans = _spans(admin, topic, partition, start or str(offset or 0), last, not uncommitted)
        spans = {
            index: range(each.start, sys.maxsize) if follow else each
            for index, each in spans.items()
        }
        messages = islice(_messages(admin, topic, spans, not uncommitted), most)
    elif uncommitted or any(each is not None for each in (last, offset, start, partition)):
        raise UsageError("a share group decides what is read: see floodmark groups alter and reset")
    else:
        # A member that does not say goodbye keeps its partitions until its session ends.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        messages = _shared_messages(admin, topic, share_group, most, follow)

    decoder = RecordDecoder(RegistryClient(admin, schema_registry))

    def line(message: "ConsumerRecord") -> bytes:
        message = message if raw else decoder.as_json(message)
        if as_json:
            return json.dumps(message_json(message)).encode()
        fields = [message.value] if key_separator is None else [message.key, message.value]
        fields = fields if raw else [printable(as_text(each) or "").encode() for each in fields]
        return os.fsencode(key_separator or "").join(each or b"" for each in fields)

    for message in messages:
        sys.stdout.buffer.write(line(message) + b"\n")
    sys.stdout.buffer.flush()
    if decoder.failure is not None:
        print(f"floodmark: {printable(decoder.failure)}", file=sys.stderr)


def _spans(
    admin: "Admin", topic: str, partition: int | None, start: str, last: int | None, committed: bool
) -> dict[int, range]:
    from floodmark.admin.offset_reset import parse_start, target_offsets
    from floodmark.client.errors import chosen_partitions
    from floodmark.client.metadata import existing_topic

    target = parse_start(start)
    assert target is not None
    described = admin.run(existing_topic(admin.connections, topic))
    indexes = chosen_partitions(topic, partition, len(described))
    _require_leaders(admin, topic, indexes)
    spans, starts = {}, {}
    if target.kind == "time":
        starts = admin.run(target_offsets(admin.connections, topic, partition, target, {}))
    for index, span in zip(
        indexes, admin.offsets(topic, indexes, committed=committed), strict=True
    ):
        first = starts.get(index, target.amount) if last is None else span.stop - last
        spans[index] = range(min(max(first, span.start), span.stop), span.stop)
    return spans


def _shared_messages(
    admin: "Admin", topic: str, group: str, most: int, follow: bool
) -> Iterator["ConsumerRecord"]:
    """Without `follow`, end once nothing has come for a while."""
    from floodmark.client.metadata import existing_topic
    from floodmark.client.retries import with_retries
    from floodmark.client.share_consumer import ShareConsumer

    admin.run(existing_topic(admin.connections, topic))
    consumer = ShareConsumer(admin.connections, group, topic)
    left, quiet_rounds = most, 0
    try:
        while left > 0 and (follow or quiet_rounds < QUIET_ROUNDS):
            acquire = partial(consumer.acquire, min(left, RECORDS_AT_ONCE), WAIT_MS)
            records = admin.run(with_retries(acquire, TIMEOUT, through_outage=True))
            yield from records
            sys.stdout.buffer.flush()
            if not admin.run(consumer.accept()):
                print(
                    f"floodmark: the last {len(records)} records may be delivered again",
                    file=sys.stderr,
                )
            left -= len(records)
            quiet_rounds = 0 if records or not consumer.partitions else quiet_rounds + 1
    finally:
        with suppress(FloodmarkError):
            admin.run(consumer.leave())


def _require_leaders(admin: "Admin", topic: str, indexes: Iterable[int]) -> None:
    from floodmark.client.errors import RetriableError
    from floodmark.client.metadata import existing_topic
    from floodmark.client.retries import with_retries

    async def check() -> None:
        read = partial(existing_topic, admin.connections, topic)
        described = await with_retries(read, TIMEOUT, through_outage=True)
        if offline := [f"{topic}-{each}" for each in indexes if described[each].leader < 0]:
            raise RetriableError(
                f"there is no leader for {', '.join(offline)}. --partition reads another, and "
                f"floodmark explain {topic} says why"
            )

    admin.run(with_retries(check, ELECTION_TIME))


def _messages(
    admin: "Admin", topic: str, spans: dict[int, range], committed: bool
) -> Iterator["ConsumerRecord"]:
    from floodmark.client.fetching import read_some
    from floodmark.client.retries import with_retries

    positions = {index: span.start for index, span in spans.items()}
    checked_at = time.monotonic()
    while positions := {index: at for index, at in positions.items() if at < spans[index].stop}:
        sys.stdout.buffer.flush()
        if time.monotonic() - checked_at > ELECTION_TIME:
            _require_leaders(admin, topic, positions)
            checked_at = time.monotonic()
        read = partial(
            read_some, admin.connections, topic, positions, committed=committed, wait_ms=WAIT_MS
        )
        messages, positions = admin.run(with_retries(read, TIMEOUT, through_outage=True))
        yield from (each for each in messages if each.offset < spans[each.partition].stop)
