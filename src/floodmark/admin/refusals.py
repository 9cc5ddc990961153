"""What an operator is told when a name is unknown, or the cluster says no."""

from collections.abc import Iterable
from difflib import get_close_matches

from floodmark.errors import FloodmarkError
from floodmark.protocol.errors import ErrorCode, error_name

DENIALS = (
    ErrorCode.TOPIC_AUTHORIZATION_FAILED,
    ErrorCode.GROUP_AUTHORIZATION_FAILED,
    ErrorCode.CLUSTER_AUTHORIZATION_FAILED,
    ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
)


class Denied(FloodmarkError):
    """The user lacks a right."""


def check_allowed(action: str, code: int) -> None:
    if code in DENIALS:
        raise Denied(f"this user has no right to {action} ({error_name(code)})")


def unknown(kind: str, name: str, known: Iterable[str], where: str = "") -> FloodmarkError:
    by_folded = {each.casefold(): each for each in known}
    near = [by_folded[each] for each in get_close_matches(name.casefold(), by_folded)]
    hint = f": did you mean {' or '.join(near)}?" if near else ""
    return FloodmarkError(f"there is no {kind} {name}{where}{hint}")


def unknown_broker(broker_id: int, known: Iterable[int]) -> FloodmarkError:
    return FloodmarkError(f"there is no broker {broker_id}: the cluster has {brokers_text(known)}")


def chosen_partitions(topic: str, index: int | None, count: int) -> range:
    """Return the one index, which must exist, or else all."""
    if index is None:
        return range(count)
    if index not in range(count):
        raise FloodmarkError(f"topic {topic} has no partition {index}: they are 0 to {count - 1}")
    return range(index, index + 1)


def check_reply(action: str, code: int, message: str | None = None) -> None:
    check_allowed(action, code)
    if code:
        raise FloodmarkError(f"cannot {action}: {message or error_name(code)}")


def brokers_text(broker_ids: Iterable[int], joint: str = "and") -> str:
    *others, last = [str(each) for each in sorted(broker_ids)] or [""]
    if others:
        return f"brokers {', '.join(others)} {joint} {last}"
    return f"broker {last}" if last else "no broker"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
