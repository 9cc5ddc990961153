"""The headers of requests and responses."""

import struct
from typing import Any

from floodmark.protocol.messages import api_versions
from floodmark.protocol.schema import Api
from floodmark.protocol.varint import read_unsigned

REQUEST_HEADER = struct.Struct(">hhih")
"""Key, version, correlation id and the length of the client id, which follows."""
RESPONSE_START = struct.Struct(">4xi")
"""Room for the frame's length, then the correlation id."""
MAX_TAGS = 100


def response_has_tags(api: Api[Any, Any], version: int) -> bool:
    # A client must be able to read the ApiVersions header before it knows any version.
    return version >= api.flexible_since and api is not api_versions.API


def skip_tags(frame: memoryview, position: int) -> int:
    count, position = read_unsigned(frame, position)
    if count > MAX_TAGS:
        raise ValueError(f"a header has over {MAX_TAGS} tags")
    for _ in range(count):
        _, position = read_unsigned(frame, position)
        size, position = read_unsigned(frame, position)
        position += size
    return position
