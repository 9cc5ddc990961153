"""`floodmark produce`."""

import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from floodmark.cli.operating.shared import Partition, Topic, connected
from floodmark.errors import FloodmarkError, UsageError

if TYPE_CHECKING:
    from floodmark.admin.admin_client import Admin

READ_BYTES = 256 * 1024


@connected
def produce(
    admin: "Admin",
    topic: Topic,
    key_separator: Annotated[
        str | None, typer.Option(help="Each line is a key, then this text, then a value.")
    ] = None,
    partition: Partition = None,
) -> None:
    """Write each line of standard input as a record, with acks=all and idempotence."""
    from floodmark.admin.wording import counted
    from floodmark.client.errors import BrokerError, chosen_partitions
    from floodmark.client.metadata import check_writable, existing_topic
    from floodmark.client.producer import Entry, TopicProducer

    if key_separator == "":
        raise UsageError("--key-separator cannot be empty")
    check_writable(topic)
    count = len(admin.run(existing_topic(admin.connections, topic)))
    indexes = chosen_partitions(topic, partition, count)
    largest = admin.run(_largest_batch(admin, topic))
    producer = TopicProducer(admin.connections, topic, indexes, largest)
    separator = os.fsencode(key_separator or "")
    try:
        for lines in _lines(producer.longest_record):
            entries: list[Entry] = []
            for line in lines:
                key, found, value = line.partition(separator) if separator else (None, b"", line)
                if len(line) > producer.longest_record or (separator and not found):
                    admin.run(producer.send(entries))
                    too_long = len(line) > producer.longest_record
                    fault = (
                        f"exceeds max.message.bytes ({largest})"
                        if too_long
                        else "has no key separator"
                    )
                    raise FloodmarkError(f"line {producer.acknowledged + 1} {fault}")
                entries.append((key, value))
            admin.run(producer.send(entries))
    except (FloodmarkError, BrokerError) as error:
        written = counted(producer.acknowledged, "record")
        raise FloodmarkError(f"{error}; acknowledged so far: {written}") from None
    print(f"Wrote {counted(producer.acknowledged, 'record')} to {topic}.", file=sys.stderr)


async def _largest_batch(admin: "Admin", topic: str) -> int:
    from floodmark.admin.settings import topic_settings
    from floodmark.config.topic import TopicConfig

    # The right to write a topic does not bring the right to see its settings.
    settings = await topic_settings(admin.connections, [topic], ["max.message.bytes"])
    return int(settings[topic].get("max.message.bytes", TopicConfig().max_message_bytes))


def _lines(longest: int) -> Iterator[list[bytes]]:
    """Yield what has come so far, so that a slow pipe's lines do not wait for each other."""
    rest = b""
    while len(rest) <= longest and (data := os.read(sys.stdin.fileno(), READ_BYTES)):
        *lines, rest = (rest + data).split(b"\n")
        yield [line.removesuffix(b"\r") for line in lines]
    if rest:
        yield [rest]
