"""Makes TLS contexts from PEM and PKCS12. No error repeats what a store holds."""

import logging
import os
import re
import secrets
import ssl
import tempfile
import warnings
from base64 import b64decode
from contextlib import suppress
from functools import lru_cache

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import Encoding, pkcs12

from floodmark.errors import UsageError
from floodmark.runtime.world import Store, Tls

logger = logging.getLogger(__name__)

# In a properties file, a block's lines are joined.
_PEM_BLOCK = re.compile(rb"-----BEGIN ([A-Z0-9 ]+)-----([A-Za-z0-9+/=\s]+)-----END")
_JKS_MAGIC = b"\xfe\xed\xfe\xed"
_MAX_STORE = 16 * 1024 * 1024
_VERSIONS = {"TLSv1.2": ssl.TLSVersion.TLSv1_2, "TLSv1.3": ssl.TLSVersion.TLSv1_3}
_CLIENT_AUTH = {
    "none": ssl.CERT_NONE,
    "requested": ssl.CERT_OPTIONAL,
    "required": ssl.CERT_REQUIRED,
}


class Contexts:
    """Gives each new connection the stores as they are now, so that certificates can be renewed."""

    def __init__(self, tls: Tls, *, serving: bool) -> None:
        self._tls, self._serving = tls, serving
        self._stamps = self._look()
        self._context = _make_context(tls, serving, self._stamps)

    def current(self) -> ssl.SSLContext:
        if (stamps := self._look()) != self._stamps:
            self._stamps = stamps
            try:
                self._context = _make_context(self._tls, self._serving, stamps)
            except UsageError as error:
                logger.warning("keeping the old certificates: %s", error)
        return self._context

    def _look(self) -> tuple[object, ...]:
        stamps = []
        for store in (self._tls.own, self._tls.trusted):
            if store and store.location:
                with suppress(OSError, ValueError):
                    found = os.stat(store.location)
                    stamps.append((found.st_ino, found.st_size, found.st_mtime_ns))
        return tuple(stamps)


@lru_cache(maxsize=16)
def _make_context(tls: Tls, serving: bool, _stamps: tuple[object, ...]) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if serving else ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = _VERSIONS[min(tls.versions)]
    context.maximum_version = _VERSIONS[max(tls.versions)]
    # As in Java, any certificate in the truststore is trusted, be it a root or not.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.options |= ssl.OP_NO_RENEGOTIATION
    if serving:
        context.verify_mode = _CLIENT_AUTH[tls.client_auth]
    else:
        context.check_hostname = tls.checks_host_name
    if tls.trusted is None:
        context.load_default_certs()
    else:
        _, certificates = _open(tls.trusted, with_key=False)
        context.load_verify_locations(
            cadata=b"".join(each.public_bytes(Encoding.DER) for each in certificates)
        )
    if tls.own is not None:
        _load_own(context, tls.own)
    return context


def _load_own(context: ssl.SSLContext, store: Store) -> None:
    key, chain = _open(store, with_key=True)
    if key is None:
        raise _unusable(store, "it holds no private key")
    # Python takes a key only from a file, so it goes there under a password that is thrown away.
    password = secrets.token_hex().encode()
    encryption = serialization.BestAvailableEncryption(password)
    with tempfile.NamedTemporaryFile() as file:
        file.write(key.private_bytes(Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption))
        file.writelines(each.public_bytes(Encoding.PEM) for each in chain)
        file.flush()
        try:
            context.load_cert_chain(file.name, password=password)
        except ssl.SSLError as error:
            raise _unusable(
                store, f"its key and first certificate are refused ({error.reason})"
            ) from None


def _open(store: Store, *, with_key: bool) -> tuple[PrivateKeyTypes | None, list[x509.Certificate]]:
    data, password = _content(store), store.password.encode() if store.password else None
    if data.startswith(_JKS_MAGIC):
        raise _unusable(
            store, "it is JKS: convert it with keytool -importkeystore -deststoretype PKCS12"
        )
    if store.is_pem != bool(blocks := _PEM_BLOCK.findall(data)):
        raise _unusable(
            store, "it is not PEM" if store.is_pem else f"it is PEM: set {store.setting}.type=PEM"
        )
    try:
        if store.is_pem:
            parts = [(label, b64decode(body)) for label, body in blocks]
            chain = [
                x509.load_der_x509_certificate(body)
                for label, body in parts
                if label == b"CERTIFICATE"
            ]
            keys = (
                serialization.load_der_private_key(
                    body, password if b"ENCRYPTED" in label else None
                )
                for label, body in parts
                if with_key and label.endswith(b"PRIVATE KEY")
            )
            key = next(keys, None)
        else:
            # Java's stores draw remarks on their encoding.
            with warnings.catch_warnings(action="ignore"):
                key, first, others = pkcs12.load_key_and_certificates(data, password)
            chain = [first, *others] if first else others
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise _unusable(store, "its password is wrong or missing, or it is damaged") from None
    if not chain:
        raise _unusable(store, "it holds no certificate")
    return key, chain


def _content(store: Store) -> bytes:
    if store.location is None:
        return (store.text or "").encode(errors="replace")
    try:
        with open(store.location, "rb") as file:
            return file.read(_MAX_STORE)
    except (OSError, ValueError) as error:
        raise _unusable(store, getattr(error, "strerror", None) or str(error)) from None


def _unusable(store: Store, reason: str) -> UsageError:
    place = f".location={store.location}" if store.location else ""
    return UsageError(f"cannot use {store.setting}{place}: {reason}")
