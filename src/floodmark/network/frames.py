"""Cuts a byte stream into length-prefixed frames, inside one reused buffer."""

import struct
from collections.abc import Callable

from floodmark.runtime.world import Part

LENGTH = struct.Struct(">i")
LENGTH_BYTES = LENGTH.size
SMALLEST_BUFFER = 4096
READ_AHEAD = 128 * 1024
MAX_IDLE_BUFFER = 16 * 1024 * 1024


class BadFrame(ValueError):
    pass


class FrameReader:
    """A frame is a view of the buffer, and is valid only until more bytes arrive."""

    def __init__(self, max_frame_bytes: int, on_resize: Callable[[], None] = lambda: None) -> None:
        self._on_resize = on_resize
        self.max_frame_bytes = max_frame_bytes
        self._view = memoryview(bytearray(SMALLEST_BUFFER))
        self._first_space = self._view
        self._start = 0
        self._end = 0
        self._wanted = 0

    @property
    def unread(self) -> int:
        return self._end - self._start

    @property
    def extra_bytes(self) -> int:
        return len(self._view) - SMALLEST_BUFFER

    def shrink(self) -> None:
        """Drop the buffer, with whatever is in it."""
        self._view = self._first_space = memoryview(bytearray(SMALLEST_BUFFER))
        self._start = self._end = self._wanted = 0
        self._on_resize()

    def give_up_buffer(self) -> None:
        """Go on with a copy of what is unread, so that earlier frames stay valid."""
        unread = self._view[self._start : self._end]
        self._view = memoryview(bytearray(unread) + bytes(SMALLEST_BUFFER))
        self._first_space, self._start, self._end = self._view[:READ_AHEAD], 0, len(unread)
        self._on_resize()

    def space(self) -> memoryview:
        """Return where the next bytes should go."""
        if not self._end:
            return self._first_space
        view, held = self._view, self._end - self._start
        # Read little beyond a large frame's end, since what lies there must be moved next time.
        limit = max(READ_AHEAD, self._wanted + SMALLEST_BUFFER, held + SMALLEST_BUFFER)
        if self._end == len(view) < limit:
            # Grow with the bytes that really came, not with the length that was claimed.
            view = memoryview(bytearray(min(4 * len(view), limit + limit // 8)))
        if held and (self._start or view is not self._view):
            view[:held] = self._view[self._start : self._end]
        has_grown = view is not self._view
        self._view, self._start, self._end = view, 0, held
        self._first_space = view[:READ_AHEAD]
        if has_grown:
            self._on_resize()
        return view[held:limit]

    def filled(self, count: int) -> None:
        self._end += count

    def peek(self) -> memoryview | None:
        """Return the next frame if all of it is here, without its length prefix."""
        start = self._start + LENGTH_BYTES
        if start > self._end:
            return None
        [length] = LENGTH.unpack_from(self._view, self._start)
        if not 0 <= length <= self.max_frame_bytes:
            raise BadFrame(f"a frame of {length} bytes is outside 0 to {self.max_frame_bytes}")
        if start + length > self._end:
            self._wanted = LENGTH_BYTES + length
            return None
        return self._view[start : start + length]

    def consume(self, frame: memoryview) -> bool:
        """Return whether any bytes follow."""
        self._start += LENGTH_BYTES + len(frame)
        self._wanted = 0
        if self._start < self._end:
            return True
        if self._end > MAX_IDLE_BUFFER:
            self.shrink()
        self._start = self._end = 0
        return False


def finish_frame(first: bytearray, parts: list[Part]) -> list[Part]:
    """Fill in the length prefix, for which the first of the parts left room."""
    size = len(first) if len(parts) == 1 else sum(map(len, parts))
    LENGTH.pack_into(first, 0, size - LENGTH_BYTES)
    return parts
