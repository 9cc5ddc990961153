"""What is kept of a SCRAM user, and how requests name the mechanisms."""

from msgspec import Struct

from floodmark.config.sasl import SCRAM_HASHES

ITERATIONS = range(4096, 16385)
MECHANISM_NAMES = dict(enumerate(SCRAM_HASHES, 1))
MECHANISM_CODES = {name: code for code, name in MECHANISM_NAMES.items()}


class Credential(Struct, frozen=True):
    """Enough to check a password, and not enough to log in."""

    salt: bytes
    iterations: int
    stored_key: bytes
    server_key: bytes
