"""Generated input, which is the same on every run."""

from hypothesis import settings

from floodmark.protocol import messages, private
from floodmark.protocol.codec import fields_of
from floodmark.protocol.schema import Api

APIS = [
    each
    for module in (messages, private)
    for each in vars(module).values()
    if isinstance(each, Api)
]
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


def present_fields(message, version):
    return [each for each in fields_of(message) if each.wire.since <= version <= each.wire.until]


def generate(message, version, random):
    def value(field, kind):
        if kind.startswith("[]"):
            return [value(field, kind[2:]) for _ in range(random.choice([0, 1, 1, 2]))]
        if kind == "struct":
            return generate(field.nested, version, random)
        if "int" in kind:
            span = 2 ** int(kind.partition("int")[2])
            least = 0 if kind.startswith("u") else -span // 2
            return least + random.choice([0, span - 1, random.randrange(span)])
        # From 127 on, a compact length takes a second byte.
        size = random.choice([0, 1, 5, 5, 126, 127])
        return {
            "bool": random.random() < 0.5,
            "float64": random.random(),
            "uuid": random.randbytes(16),
            "string": random.choice("aé") * size,
            "bytes": random.randbytes(size),
            "records": random.randbytes(size),
        }[kind]

    values = {}
    for field in present_fields(message, version):
        nullable = field.wire.null_since is not None and version >= field.wire.null_since
        if field.wire.tag is None or random.random() < 0.7:
            is_null = nullable and random.random() < 0.25
            values[field.name] = None if is_null else value(field, field.wire.kind)
    return message(**values)
