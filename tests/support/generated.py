"""Generated input, which is the same on every run."""

from hypothesis import settings

TELLING_BYTES = (0x00, 0x01, 0x7F, 0x80, 0xFF)

repeatably = settings(derandomize=True, deadline=None, database=None)


def mutated(data, random):
    """Spoil bytes as a faulty peer or disk would."""
    spoilt = bytearray(data)
    for _ in range(random.randint(1, 3)):
        start = random.randrange(len(spoilt) + 1)
        byte = random.choice([*TELLING_BYTES, random.randrange(256)])
        removed, added = random.choice([(1, 1), (1, 1), (1, 0), (0, 1), (4, 4), (0, 10)])
        spoilt[start : start + removed] = [byte] * added
    return bytes(spoilt)
