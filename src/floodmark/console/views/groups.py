"""Groups and pipeline jobs with their lag, and moving a group's offsets."""

import time
from dataclasses import asdict
from datetime import UTC

from msgspec import Struct

from floodmark.admin.group_reports import GroupReport, Position, total_lag
from floodmark.admin.group_reset import OffsetChange, apply_reset, movable_group, plan_reset
from floodmark.admin.offset_reset import parse_target
from floodmark.client.errors import unknown
from floodmark.config.settings import LONG_MAX
from floodmark.console.sources import LAG_READINGS, SELDOM, Document, Sources
from floodmark.errors import FloodmarkError, UsageError
from floodmark.protocol.errors import error_name

HISTORY_SECONDS = LAG_READINGS * SELDOM


class Filter(Struct):
    topic: str | None = None


class Name(Struct):
    group: str


class Move(Struct):
    group: str
    to: str
    topic: str | None = None
    partition: int | None = None


class Reset(Struct):
    group: str
    changes: list[OffsetChange]
    """As the preview showed them."""


async def group_list(sources: Sources, wanted: Filter) -> Document:
    """With a topic, return only the groups that read it, and their lag in it."""
    reading, rows = await sources.groups(), []
    for report in reading.value.reports:
        positions = [each for each in report.positions if wanted.topic in (None, each.topic)]
        if positions or wanted.topic is None:
            rows.append(_summary(report, positions))
    return {"age": reading.age, "groups": rows, "gaps": reading.value.gaps}


async def group(sources: Sources, name: Name) -> Document:
    reading = await sources.groups()
    reports = {each.listed.group: each for each in reading.value.reports}
    if (report := reports.get(name.group)) is None:
        if gaps := reading.value.gaps:
            raise FloodmarkError(f"group {name.group} is not found, but {gaps[0]}")
        raise unknown("group", name.group, reports)
    now = time.monotonic()
    history = [
        (each.at - now, each.by_group[name.group])
        for each in sources.lag_history
        if name.group in each.by_group and now - each.at < HISTORY_SECONDS
    ]
    positions = [
        asdict(each) | {"history": [lags.get((each.topic, each.partition)) for _, lags in history]}
        for each in report.positions
    ]
    return {
        **_summary(report, report.positions),
        "age": reading.age,
        "members": report.members,
        "positions": positions,
        "times": [at for at, _ in history],
    }


async def preview_reset(sources: Sources, move: Move) -> Document:
    target = parse_target(move.to.strip(), UTC, "a reset")
    report = await movable_group(sources.connections, move.group)
    changes = await plan_reset(sources.connections, report, target, move.topic, move.partition)
    return {"changes": changes}


async def reset(sources: Sources, wanted: Reset) -> Document:
    if not all(0 <= each.new <= LONG_MAX for each in wanted.changes):
        raise UsageError(f"an offset is a number from 0 to {LONG_MAX}")
    report = await movable_group(sources.connections, wanted.group)
    if any(report.offsets.get((each.topic, each.partition)) != each.old for each in wanted.changes):
        raise FloodmarkError("the group's offsets have changed since the preview")
    await apply_reset(sources.connections, report.listed, wanted.changes)
    return {}


def _summary(report: GroupReport, positions: list[Position]) -> Document:
    worst = max(positions, key=lambda each: each.lag or 0, default=None)
    return asdict(report.listed) | {
        "member_count": len(report.members),
        "topics": sorted({each.topic for each in positions}),
        "lag": None if report.error_code else total_lag(positions),
        "worst": worst if worst and worst.lag else None,
        "uncommitted": sum(each.offset is None for each in positions),
        "beyond_end": sum(each.is_beyond_end for each in positions),
        "job": report.job and report.job._asdict(),
        "error": error_name(report.error_code) if report.error_code else None,
    }
