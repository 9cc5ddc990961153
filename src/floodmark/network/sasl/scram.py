"""SCRAM (RFC 5802) as Kafka has it. Libraries normalise passwords, and Kafka's clients do not."""

import hashlib
import hmac
import re
from base64 import b64decode, b64encode
from collections.abc import Callable
from functools import lru_cache

from floodmark.config.sasl import SCRAM_HASHES, Login
from floodmark.network.sasl.mechanism import Mechanism
from floodmark.protocol.credentials import ITERATIONS, Credential

_CLIENT_FIRST = re.compile(r"([ny],(?:a=([^,]*))?,)(n=([^,]+),r=([^,]+)(,.*)?)")
_SERVER_FIRST = re.compile(r"r=([^,]+),s=([^,]+),i=([0-9]{1,9})(?:,.*)?")
_CLIENT_FINAL = re.compile(r"(c=([^,]+),r=([^,]+)(?:,[^,]*)*),p=([^,]+)")


@lru_cache(maxsize=64)
def salted(mechanism: str, password: str, salt: bytes, iterations: int) -> bytes:
    secret = password.encode(errors="surrogateescape")
    return hashlib.pbkdf2_hmac(SCRAM_HASHES[mechanism], secret, salt, iterations)


def credential_from(
    mechanism: str, salted_password: bytes, salt: bytes, iterations: int
) -> Credential:
    name = SCRAM_HASHES[mechanism]
    stored_key = hashlib.new(name, hmac.digest(salted_password, b"Client Key", name)).digest()
    return Credential(
        salt, iterations, stored_key, hmac.digest(salted_password, b"Server Key", name)
    )


class ScramServer(Mechanism):
    def __init__(
        self, mechanism: str, find: Callable[[str], Credential | None], nonce: str
    ) -> None:
        self._hash, self._find, self._nonce = SCRAM_HASHES[mechanism], find, nonce
        self._credential: Credential | None = None

    def step(self, token: bytes) -> bytes:
        text = token.decode()
        return (
            self._check(self._credential, text) if self._credential else self._challenge(text)
        ).encode()

    def _challenge(self, text: str) -> str:
        found = _CLIENT_FIRST.fullmatch(text)
        if (
            not found
            or found[2] not in (None, "", found[4])
            or "tokenauth=true" in (found[6] or "")
        ):
            raise ValueError
        self.user = found[4].replace("=2C", ",").replace("=3D", "=")
        if (credential := self._find(self.user)) is None:
            raise ValueError
        self._credential, self._nonce, self._binding = credential, found[5] + self._nonce, found[1]
        challenge = f"r={self._nonce},s={_text(credential.salt)},i={credential.iterations}"
        self._transcript = f"{found[3]},{challenge}"
        return challenge

    def _check(self, credential: Credential, text: str) -> str:
        found = _CLIENT_FINAL.fullmatch(text)
        # Before version 2.6.1, librdkafka put its own part of the nonce in front again.
        if (
            not found
            or not found[3].endswith(self._nonce)
            or b64decode(found[2]) != self._binding.encode()
        ):
            raise ValueError
        transcript = f"{self._transcript},{found[1]}".encode()
        key = _mixed(
            b64decode(found[4]), hmac.digest(credential.stored_key, transcript, self._hash)
        )
        if not hmac.compare_digest(hashlib.new(self._hash, key).digest(), credential.stored_key):
            raise ValueError
        self.succeeded = True
        return f"v={_text(hmac.digest(credential.server_key, transcript, self._hash))}"


class ScramClient:
    def __init__(self, login: Login, nonce: str) -> None:
        self._login, self._nonce = login, nonce
        self._bare = f"n={login.user.replace('=', '=3D').replace(',', '=2C')},r={nonce}"

    def first(self) -> bytes:
        return f"n,,{self._bare}".encode(errors="surrogateescape")

    def answer(self, token: bytes) -> tuple[bytes, bytes]:
        """Return the proof, and the reply by which the server must show that it knows us."""
        found, mechanism = _SERVER_FIRST.fullmatch(token.decode()), self._login.mechanism
        if not found or not found[1].startswith(self._nonce) or int(found[3]) not in ITERATIONS:
            raise ValueError
        name, salt, iterations = SCRAM_HASHES[mechanism], b64decode(found[2]), int(found[3])
        secret = salted(mechanism, self._login.password, salt, iterations)
        credential = credential_from(mechanism, secret, salt, iterations)
        final = f"c=biws,r={found[1]}"
        transcript = f"{self._bare},{found[0]},{final}".encode()
        proof = _mixed(
            hmac.digest(secret, b"Client Key", name),
            hmac.digest(credential.stored_key, transcript, name),
        )
        signature = hmac.digest(credential.server_key, transcript, name)
        return f"{final},p={_text(proof)}".encode(), f"v={_text(signature)}".encode()


def _mixed(first: bytes, second: bytes) -> bytes:
    return bytes(one ^ other for one, other in zip(first, second, strict=True))


def _text(data: bytes) -> str:
    return b64encode(data).decode()
