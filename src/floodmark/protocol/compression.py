"""The codecs of record batches. Decompression goes into a buffer of bounded size."""

from collections.abc import Callable
from enum import IntEnum
from mmap import MAP_PRIVATE, mmap

import cramjam

from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.runtime.world import Bytes, Result, Workers

MAX_DECOMPRESSED_BYTES = 256 * 1024 * 1024
USUAL_DECOMPRESSED_BYTES = 4 * 1024 * 1024
USUAL_ZSTD_LEVEL = 3
MAX_LZ4_LEVEL = 12
XERIAL_MAGIC = b"\x82SNAPPY\x00"
XERIAL_HEADER_BYTES = 16
XERIAL_VERSIONS = 2 * (1).to_bytes(4)
XERIAL_BLOCK_BYTES = 32 * 1024
MAX_SNAPPY_EXPANSION = 22
"""Its densest element is a copy of 64 bytes, written in three."""


class Codec(IntEnum):
    NONE = 0
    GZIP = 1
    SNAPPY = 2
    LZ4 = 3
    ZSTD = 4


class _NoRoom(Exception):
    pass


def _snappy_block(block: memoryview, out: memoryview) -> int:
    claimed = cramjam.snappy.decompress_raw_len(block)
    if claimed > MAX_SNAPPY_EXPANSION * len(block):
        raise cramjam.DecompressionError(f"{len(block)} bytes cannot hold {claimed}")
    if claimed > len(out):
        raise _NoRoom
    return cramjam.snappy.decompress_raw_into(block, out)


def _snappy(data: memoryview, out: memoryview) -> int:
    """Read either one raw block, as librdkafka sends, or Java's series of them."""
    if data[: len(XERIAL_MAGIC)] != XERIAL_MAGIC:
        return _snappy_block(data, out)
    position, written = XERIAL_HEADER_BYTES, 0
    while position < len(data):
        start = position + 4
        position = start + int.from_bytes(data[position:start])
        if position > len(data):
            raise cramjam.DecompressionError("a block is cut short")
        written += _snappy_block(data[start:position], out[written:])
    return written


_DECOMPRESSORS: dict[int, Callable[[memoryview, memoryview], int]] = {
    Codec.GZIP: cramjam.gzip.decompress_into,
    Codec.SNAPPY: _snappy,
    Codec.LZ4: cramjam.lz4.decompress_into,
    Codec.ZSTD: cramjam.zstd.decompress_into,
}


class TooSlow(Exception):
    """The work would hold up the event loop. Nothing has been changed."""


class Decompressor:
    """Owns one buffer, so a result is valid only until the next call."""

    def __init__(self, *, on_the_loop: bool = False) -> None:
        """On the event loop, it raises TooSlow for more than the usual size."""
        self.on_the_loop = on_the_loop
        self.work = 0
        """About how much has been done with it, in bytes decompressed."""
        self._buffer = memoryview(bytearray(0))

    def decompress(self, codec: int, data: memoryview) -> memoryview:
        if codec not in _DECOMPRESSORS:
            raise ApiError(ErrorCode.INVALID_RECORD, f"Compression type {codec} does not exist.")
        out = self._buffer
        while (size := _decompress_into(codec, data, out)) is None:
            self.work += len(out)
            if len(out) >= MAX_DECOMPRESSED_BYTES:
                message = f"The batch decompresses to over {MAX_DECOMPRESSED_BYTES} bytes."
                raise ApiError(ErrorCode.MESSAGE_TOO_LARGE, message)
            if len(out) < USUAL_DECOMPRESSED_BYTES:
                out = self._buffer = memoryview(bytearray(max(4 * len(out), 64 * 1024)))
            elif self.on_the_loop:
                raise TooSlow
            else:
                # Only the pages that are written take memory, and nothing has to clear them.
                out = memoryview(mmap(-1, MAX_DECOMPRESSED_BYTES, MAP_PRIVATE))
        self.work += size
        return out[:size]


async def run_decompressing(workers: Workers, work: Callable[[Decompressor], Result]) -> Result:
    """Do some work on a batch at once, or in a thread if the batch turns out to be large."""
    try:
        return work(Decompressor(on_the_loop=True))
    except TooSlow:
        return await workers.run(lambda: work(Decompressor()))


def _decompress_into(codec: int, data: memoryview, out: memoryview) -> int | None:
    """Return the size, or None if there is too little room."""
    try:
        return _DECOMPRESSORS[codec](data, out)
    except _NoRoom:
        return None
    except (cramjam.DecompressionError, OSError) as error:
        # The library has no error type for a full buffer.
        if "failed to write whole buffer" in str(error):
            return None
        message = f"The batch is not valid {Codec(codec).name.lower()}: {error}"
        raise ApiError(ErrorCode.INVALID_RECORD, message) from error


def compress(codec: int, data: Bytes, level: int | None = None) -> Bytes:
    """Write the form that Java's client does, which all others can read."""
    if codec == Codec.GZIP:
        return bytes(cramjam.gzip.compress(data, level=level))
    if codec == Codec.ZSTD:
        return bytes(
            cramjam.zstd.compress(data, level=USUAL_ZSTD_LEVEL if level is None else level)
        )
    if codec == Codec.LZ4:
        frame = cramjam.lz4.Compressor(
            level=1 if level is None else min(max(level, 3), MAX_LZ4_LEVEL),
            content_checksum=False,
            block_linked=False,
        )
        frame.compress(bytes(data))
        return bytes(frame.finish())
    if codec == Codec.SNAPPY:
        out = bytearray(XERIAL_MAGIC + XERIAL_VERSIONS)
        for start in range(0, len(data), XERIAL_BLOCK_BYTES):
            block = bytes(cramjam.snappy.compress_raw(data[start : start + XERIAL_BLOCK_BYTES]))
            out += len(block).to_bytes(4) + block
        return out
    return data
