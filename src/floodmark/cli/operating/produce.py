"""`floodmark produce`."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from floodmark.cli.operating.shared import Partition, Topic, connected
from floodmark.cli.options import SchemaRegistry, ValueFormat
from floodmark.errors import FloodmarkError, UsageError
from floodmark.schemas.schema import BadValue, ValueFormatName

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
    value_format: ValueFormat = ValueFormatName.JSON,
    schema: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="To register, and write with.",
            show_default="the latest, or else from the lines",
        ),
    ] = None,
    schema_registry: SchemaRegistry = None,
) -> None:
    """Write each line of standard input as a record, with acks=all and idempotence."""
    from floodmark.admin.wording import counted
    from floodmark.client.errors import BrokerError, chosen_partitions
    from floodmark.client.metadata import check_writable, existing_topic
    from floodmark.client.producer import Entry, TopicProducer

    if key_separator == "":
        raise UsageError("--key-separator cannot be empty")
    if schema is not None and value_format is ValueFormatName.JSON:
        raise UsageError("--schema needs --value-format")
    check_writable(topic)
    count = len(admin.run(existing_topic(admin.connections, topic)))
    indexes = chosen_partitions(topic, partition, count)
    largest = admin.run(_largest_batch(admin, topic))
    producer = TopicProducer(admin.connections, topic, indexes, largest)
    separator, encoder = os.fsencode(key_separator or ""), None
    if kind := value_format.schema_type:
        from floodmark.registry.client import RegistryClient
        from floodmark.registry.encoding import LineEncoder
        from floodmark.registry.files import read_schema

        given = read_schema(schema, kind) if schema else None
        encoder = LineEncoder(RegistryClient(admin, schema_registry), topic, kind, given)

    def check_size(key: bytes | None, value: bytes, between: int = 0) -> None:
        if len(key or b"") + between + len(value) > producer.longest_record:
            raise BadValue(f"exceeds max.message.bytes ({largest})")

    try:
        for lines in _lines(producer.longest_record):
            entries: list[Entry] = []
            split = [
                line.partition(separator) if separator else (None, b"", line) for line in lines
            ]
            if encoder is not None:
                encoder.choose_schema([value for _, _, value in split])
            try:
                for key, found, value in split:
                    check_size(key, value, len(found))
                    if separator and not found:
                        raise BadValue("has no key separator")
                    encoded = encoder.encode(value) if encoder else value
                    check_size(key, encoded)
                    entries.append((key, encoded))
            except BadValue as fault:
                admin.run(producer.send(entries))
                raise FloodmarkError(f"line {producer.acknowledged + 1} {fault}") from None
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
