"""Reads settings files: a node's, and a command's for a secured cluster."""

import os

from floodmark.config.client import COMMAND_CONFIG_VARIABLE, ClientSecurity, parse_client_security
from floodmark.config.properties import parse_properties
from floodmark.errors import UsageError

MAX_FILE_BYTES = 4 * 1024 * 1024
# Java reads each byte as Latin-1. Here only those that are not part of a UTF-8 character are.
_LATIN_1 = {0xDC00 + byte: byte for byte in range(0x80, 0x100)}


def read_properties(path: str) -> dict[str, str]:
    try:
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
            text = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if len(text) > MAX_FILE_BYTES or "\0" in text:
        raise UsageError(f"{path} is not a properties file in UTF-8 or Latin-1")
    return parse_properties(text.translate(_LATIN_1))


def command_config() -> str | None:
    path = os.environ.get(COMMAND_CONFIG_VARIABLE)
    return os.path.abspath(path) if path else None


def command_security() -> ClientSecurity:
    path = command_config()
    return parse_client_security(read_properties(path)) if path else ClientSecurity()
