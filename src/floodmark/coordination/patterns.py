"""Clients' regular expressions. They are RE2, as in Kafka, so matching takes linear time."""

from collections.abc import Callable
from functools import lru_cache

from floodmark.protocol.errors import ApiError, ErrorCode


@lru_cache(maxsize=128)
def whole_matcher(pattern: str) -> Callable[[str], object]:
    # Few clusters ever need it, and every node's start would pay for it.
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        matcher: Callable[[str], object] = re2.compile(pattern, options).fullmatch
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")
        raise ApiError(
            ErrorCode.INVALID_REGULAR_EXPRESSION, f"Bad regular expression: {reason}"
        ) from None
    return matcher
