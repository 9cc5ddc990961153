"""Variable-length integers: seven bits a byte, lowest first."""

from floodmark.runtime.world import Bytes


def read_unsigned(buffer: Bytes, position: int, max_bits: int = 32) -> tuple[int, int]:
    """Return the number and the position after it."""
    value = 0
    for shift in range(0, max_bits, 7):
        byte = buffer[position]
        position += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, position
    raise ValueError(f"a number is longer than {max_bits} bits")


def write_unsigned(out: bytearray, value: int) -> None:
    while value >= 0x80:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    out.append(value)


def read_signed(buffer: Bytes, position: int) -> tuple[int, int]:
    value, position = read_unsigned(buffer, position, 64)
    return (value >> 1) ^ -(value & 1), position


def write_signed(out: bytearray, value: int) -> None:
    write_unsigned(out, (value << 1) ^ (value >> 63))
