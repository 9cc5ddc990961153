"""Works out where a group's offsets are to be moved."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, tzinfo
from typing import Literal, NamedTuple

from floodmark.admin.snapshot import TopicPartition
from floodmark.client.connections import Connections
from floodmark.client.errors import chosen_partitions
from floodmark.client.metadata import existing_topic
from floodmark.client.offsets import offsets, offsets_at
from floodmark.client.retries import with_retries
from floodmark.config.settings import LONG_MAX
from floodmark.errors import FloodmarkError, UsageError

TIMEOUT = 15.0


class Target(NamedTuple):
    kind: Literal["offset", "shift", "time"]
    amount: int


def parse_target(text: str, zone: tzinfo | None = None, option: str = "--to") -> Target:
    """A time that names no zone is in `zone`, or else local."""
    if text in ("earliest", "latest"):
        return Target("offset", 0 if text == "earliest" else LONG_MAX)
    if re.fullmatch(r"[+-]?[0-9]{1,19}", text):
        return Target("offset" if text.isdigit() else "shift", int(text))
    try:
        time = datetime.fromisoformat(text)
        seconds = time.replace(tzinfo=time.tzinfo or zone).timestamp()
        return Target("time", max(round(seconds * 1000), 0))
    except (ValueError, OverflowError):
        raise UsageError(
            f"{option} takes earliest, latest, an offset, +N, -N or a time such as "
            f"2026-01-31T08:00, not {text!r}"
        ) from None


def parse_start(text: str | None, option: str = "--from") -> Target | None:
    """Read the value of `--from`. A time without a zone is in UTC, as all of the pipeline's are."""
    if text is None:
        return None
    if re.fullmatch(r"[0-9]{1,18}", text):
        return Target("offset", int(text))
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise UsageError(
            f"{option} takes an offset, or a time such as 2026-01-31T08:00, not {text!r}"
        ) from None
    return Target("time", max(round(time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 1000), 0))


async def target_offsets(
    connections: Connections,
    topic: str,
    only: int | None,
    target: Target,
    old: Mapping[TopicPartition, int],
) -> dict[int, int]:
    """An offset outside the log becomes its nearer end, as with Kafka's tool."""
    count = len(await existing_topic(connections, topic))
    indexes = chosen_partitions(topic, only, count)
    wanted = dict.fromkeys(indexes, target.amount)
    if target.kind == "shift":
        wanted = {
            each: old[topic, each] + target.amount for each in indexes if (topic, each) in old
        }
        if not wanted:
            raise FloodmarkError(f"the group has no offset there in topic {topic} to move from")
    elif target.kind == "time":

        async def search() -> dict[int, int]:
            described = await existing_topic(connections, topic)
            return await offsets_at(
                connections, topic, [described[each] for each in indexes], target.amount
            )

        found = await with_retries(search, TIMEOUT)
        wanted = {each: found[each] if found[each] >= 0 else LONG_MAX for each in indexes}
    spans = await offsets(connections, topic, list(wanted), TIMEOUT)
    return {
        index: min(max(offset, span.start), span.stop)
        for (index, offset), span in zip(wanted.items(), spans, strict=True)
    }
