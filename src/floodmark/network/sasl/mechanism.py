"""A listener's side of one SASL mechanism, for one login."""

import hmac
from collections.abc import Mapping
from math import inf


class NotYet(Exception):
    """The node cannot judge this login yet. A client would give up for good on a refusal."""


class Mechanism:
    user = ""
    succeeded = False
    lifetime = inf
    """In seconds, of the credential."""
    reason = ""
    """Why it failed, if that is not a wrong name or password."""

    def step(self, token: bytes) -> bytes:
        """Return the reply. Raise ValueError unless all is right."""
        raise NotImplementedError


class PlainServer(Mechanism):
    def __init__(self, passwords: Mapping[str, str]) -> None:
        self._passwords = passwords

    def step(self, token: bytes) -> bytes:
        acting_as, name, password = token.split(b"\0")
        self.user = name.decode()
        known = self._passwords.get(self.user, "").encode(errors="surrogateescape")
        if not (hmac.compare_digest(password, known) and known and acting_as in (b"", name)):
            raise ValueError
        self.succeeded = True
        return b""
