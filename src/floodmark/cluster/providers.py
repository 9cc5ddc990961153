"""Kafka's config.providers, which fill in `${provider:path:key}` from files and the environment.

No error repeats a value, since these are mostly secrets.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from floodmark.client.properties_files import read_properties
from floodmark.config.settings import text_list
from floodmark.errors import UsageError

PROVIDERS = "config.providers"
_PACKAGE = "org.apache.kafka.common.config.provider."
_FILE, _DIRECTORY, _ENVIRONMENT = (
    f"{_PACKAGE}{each}ConfigProvider" for each in ("File", "Directory", "EnvVar")
)
_PARAMETERS = {
    _FILE: "allowed.paths",
    _DIRECTORY: "allowed.paths",
    _ENVIRONMENT: "allowlist.pattern",
}
_REFERENCE = re.compile(r"\$\{([^}:]*):(?:([^}]*?):)?([^}]*)\}")


def with_provided_values(given: Mapping[str, str]) -> dict[str, str]:
    """Return the settings without the providers' own, and with each reference replaced."""
    values = dict(given)
    providers = {}
    for name in text_list(values.pop(PROVIDERS, "")):
        kind = values.pop(f"{PROVIDERS}.{name}.class", "").strip()
        if kind not in _PARAMETERS:
            raise UsageError(f"{PROVIDERS}.{name}.class must be {' or '.join(_PARAMETERS)}")
        providers[name] = kind, values.pop(f"{PROVIDERS}.{name}.param.{_PARAMETERS[kind]}", None)

    def provide(found: re.Match[str]) -> str:
        if found[1] not in providers:
            return found[0]
        if (value := _look_up(*providers[found[1]], found[2] or "", found[3])) is None:
            raise UsageError(f"{found[0]} has no value, or its provider may not read it")
        return value

    return {name: _REFERENCE.sub(provide, value) for name, value in values.items()}


def _look_up(kind: str, allowed: str | None, path: str, key: str) -> str | None:
    try:
        if kind == _ENVIRONMENT:
            return os.environ.get(key) if re.fullmatch(allowed or ".*", key) else None
        file = Path(path) if kind == _FILE else Path(path, key)
        roots = [Path(each).resolve() for each in text_list(allowed or "/")]
        if not any(map(file.resolve().is_relative_to, roots)):
            return None
        return read_properties(path).get(key) if kind == _FILE else file.read_text("utf-8")
    except (OSError, ValueError, re.error):
        return None
