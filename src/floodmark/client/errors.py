"""The errors for an unknown name, and for a request that the cluster refuses."""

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


class AuthorizationError(FloodmarkError):
    """The user lacks a right."""


class NotFound(FloodmarkError):
    pass


def check_allowed(action: str, code: int) -> None:
    if code in DENIALS:
        raise AuthorizationError(f"this user has no right to {action} ({error_name(code)})")


def unknown(kind: str, name: str, known: Iterable[str], where: str = "") -> NotFound:
    by_folded = {each.casefold(): each for each in known}
    near = [by_folded[each] for each in get_close_matches(name.casefold(), by_folded)]
    hint = f": did you mean {' or '.join(near)}?" if near else ""
    return NotFound(f"there is no {kind} {name}{where}{hint}")


def chosen_partitions(topic: str, index: int | None, count: int) -> range:
    """Return the one index, which must exist, or else all."""
    if index is None:
        return range(count)
    if index not in range(count):
        raise NotFound(f"topic {topic} has no partition {index}: they are 0 to {count - 1}")
    return range(index, index + 1)


def check_reply(action: str, code: int, message: str | None = None) -> None:
    check_allowed(action, code)
    if code:
        raise FloodmarkError(f"cannot {action}: {message or error_name(code)}")


class ClusterUnreachable(FloodmarkError):
    """No broker answers."""


class LoginRefused(FloodmarkError):
    """The brokers answer, and take neither our password nor our certificate, or we not theirs."""


class UnsupportedRequest(FloodmarkError):
    """A server does not know a request."""


class BrokerError(Exception):
    """A broker answered with an error that asking again will not mend."""

    def __init__(self, request: str, code: int, reason: str | None = None) -> None:
        super().__init__(request, code, reason)
        self.request, self.code, self.reason = request, code, reason

    def __str__(self) -> str:
        reason = f" ({self.reason})" if self.reason else ""
        return f"{self.request} was refused with {error_name(self.code)}{reason}"


class RetriableError(Exception):
    """The cluster is between two states. The message says what is missing."""
