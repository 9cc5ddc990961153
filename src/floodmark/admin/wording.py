"""Brokers and counts, as messages name them."""

from collections.abc import Iterable

from floodmark.errors import FloodmarkError


def unknown_broker(broker_id: int, known: Iterable[int]) -> FloodmarkError:
    return FloodmarkError(f"there is no broker {broker_id}: the cluster has {brokers_text(known)}")


def brokers_text(broker_ids: Iterable[int], joint: str = "and") -> str:
    *others, last = [str(each) for each in sorted(broker_ids)] or [""]
    if others:
        return f"brokers {', '.join(others)} {joint} {last}"
    return f"broker {last}" if last else "no broker"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
