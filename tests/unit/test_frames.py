"""Cutting a byte stream into frames."""

from random import Random

import pytest

from floodmark.network import frames
from floodmark.network.frames import LENGTH, BadFrame, FrameReader, finish_frame


def framed(body):
    return LENGTH.pack(len(body)) + body


def feed(reader, stream, piece_size=lambda: 2**30):
    stream, found = memoryview(stream), []
    while stream:
        space = reader.space()
        count = min(len(space), len(stream), piece_size())
        assert count
        space[:count], stream = stream[:count], stream[count:]
        reader.filled(count)
        while (frame := reader.peek()) is not None:
            found.append(bytes(frame))
            reader.consume(frame)
    return found


@pytest.mark.parametrize("seed", range(20))
def test_frames_come_out_whole_however_the_bytes_arrive(seed):
    random = Random(seed)
    sizes = [0, 1, 100, 4091, 4092, 4093, frames.READ_AHEAD - 4, frames.READ_AHEAD, 1_000_000]
    bodies = [random.randbytes(random.choice(sizes)) for _ in range(20)]
    reader = FrameReader(1_000_000)
    stream = b"".join(map(framed, bodies))
    assert feed(reader, stream, lambda: random.choice([1, 3, 4096, 2**30])) == bodies
    assert reader.unread == 0


@pytest.mark.parametrize("length", [-1, -(2**31), 101, 2**31 - 1])
def test_a_length_outside_the_limit_is_refused_before_any_body(length):
    with pytest.raises(BadFrame):
        feed(FrameReader(100), LENGTH.pack(length))


def test_the_buffer_grows_with_the_bytes_that_came_and_not_with_the_claim():
    reader = FrameReader(2**31 - 1)
    feed(reader, LENGTH.pack(2**31 - 1) + bytes(10_000))
    assert len(reader.space().obj) <= 40_000


def test_the_buffer_is_reused_unless_a_rare_frame_made_it_huge():
    reader = FrameReader(2**30)
    feed(reader, framed(bytes(1_000_000)) * 2)
    buffer = reader.space().obj
    feed(reader, framed(bytes(1_000_000)) * 5)
    assert reader.space().obj is buffer
    feed(reader, framed(bytes(frames.MAX_IDLE_BUFFER)))
    assert len(reader.space().obj) <= frames.READ_AHEAD


def test_the_length_prefix_counts_every_part():
    first = bytearray(4) + b"ab"
    assert b"".join(finish_frame(first, [first, b"cde"])) == framed(b"abcde")
