"""Kafka's `sasl.` settings. No error repeats a JAAS text, which holds passwords."""

import re
from dataclasses import dataclass, field

from floodmark.errors import UsageError

PLAIN = "PLAIN"
SCRAM_HASHES = {"SCRAM-SHA-256": "sha256", "SCRAM-SHA-512": "sha512"}
MECHANISMS = (PLAIN, *SCRAM_HASHES)
"""Those with passwords, by which nodes and commands log in."""
JAAS = "sasl.jaas.config"
USER_PREFIX = "user_"

_WORD = r"""(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^\s"';=]+)"""
_OPTION = re.compile(rf"\s+({_WORD})\s*=\s*({_WORD})")
_ENTRY = re.compile(
    rf"\s*[\w.]*\b(?:Plain|Scram)LoginModule\s+(?i:required|requisite|sufficient|optional)((?:{_OPTION.pattern})*)\s*;\s*"
)


@dataclass(frozen=True, slots=True)
class Login:
    mechanism: str
    user: str
    password: str = field(repr=False)


def check_mechanism(setting: str, mechanism: str, offered: tuple[str, ...] = MECHANISMS) -> str:
    if mechanism not in offered:
        raise UsageError(f"{setting} must be {' or '.join(offered)}")
    return mechanism


def parse_jaas(text: str) -> dict[str, str]:
    if not (entry := _ENTRY.fullmatch(text)):
        raise UsageError(
            f"{JAAS} must be one PlainLoginModule or ScramLoginModule, the word required, options "
            'such as username="NAME", and a semicolon'
        )
    options = {_unquoted(name): _unquoted(value) for name, value in _OPTION.findall(entry[1])}
    if any(
        name not in ("username", "password") and not name.startswith(USER_PREFIX)
        for name in options
    ):
        raise UsageError(f"{JAAS} has an option other than username, password and user_NAME")
    if any(re.search(r"\$\{.*:.*\}", each) for each in options.values()):
        raise UsageError(
            f"{JAAS} has a ${{...}} reference that no provider of a node's config.providers fills"
        )
    return options


def login_from(mechanism: str, text: str | None, setting: str = JAAS) -> Login:
    options = parse_jaas(text) if text else {}
    if not (options.get("username") and options.get("password")):
        raise UsageError(f"{setting} must give a username and a password")
    return Login(mechanism, options["username"], options["password"])


def users_from(mechanism: str, text: str | None) -> dict[str, str]:
    """Return the passwords that a listener takes without asking the metadata."""
    options = parse_jaas(text) if text else {}
    users = {
        name.removeprefix(USER_PREFIX): each
        for name, each in options.items()
        if name.startswith(USER_PREFIX)
    }
    if mechanism != PLAIN and "username" in options:
        # Nodes must know each other before there is any metadata to hold a user.
        users.setdefault(options["username"], options.get("password", ""))
    return {name: password for name, password in users.items() if password}


def _unquoted(word: str) -> str:
    return re.sub(r"\\(.)", r"\1", word[1:-1]) if word[0] in "\"'" else word
