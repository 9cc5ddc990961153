"""What the requests that the controller answers share."""

from typing import Any

from floodmark.node.forwarding import NO_CONTROLLER
from floodmark.protocol.errors import ErrorCode

TIMED_OUT: dict[str, Any] = {
    "error_code": ErrorCode.REQUEST_TIMED_OUT,
    "error_message": NO_CONTROLLER,
}
