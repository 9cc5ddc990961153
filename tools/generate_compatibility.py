"""Rewrites the tables of docs/compatibility.md from the code.

python -m tools.generate_compatibility
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import Field
from pathlib import Path
from typing import Any

from floodmark.config.node import DYNAMIC_SETTINGS, NodeConfig
from floodmark.config.settings import INT_MAX, LONG_MAX, declared, render
from floodmark.config.topic import BROKER_FORMS, TopicConfig
from floodmark.node.routes import BROKER_APIS
from floodmark.protocol.messages import API_VERSIONS
from floodmark.protocol.private import FIRST_PRIVATE_KEY

PAGE = Path(__file__).parent.parent / "docs" / "compatibility.md"
GENERATED = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
REQUIRED = ("node.id", "process.roles", "controller.listener.names")


def _table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |\n" for row in (heading, *rows)]
    return "".join([lines[0], "|-" * len(heading) + "|\n", *lines[1:]])


def _default(field: Field[Any]) -> str:
    if field.default in (INT_MAX, LONG_MAX):
        return "no limit"
    return f"`{text}`" if (text := render(field.default)) else "none"


def requests() -> str:
    apis = [API_VERSIONS, *(each.api for each in BROKER_APIS)]
    rows = [
        (
            api.name,
            str(api.key),
            f"{api.oldest}-{api.newest}" if api.newest > api.oldest else str(api.oldest),
        )
        for api in sorted(apis, key=lambda api: api.key)
        if api.key < FIRST_PRIVATE_KEY
    ]
    return _table(("request", "key", "versions"), rows)


def topic_settings() -> str:
    def forms(name: str) -> str:
        found = [form for form, (topic_name, _) in BROKER_FORMS.items() if topic_name == name]
        return ", ".join(f"`{form}`" for form in reversed(found))

    rows = [
        (f"`{name}`", _default(each), forms(name))
        for name, each in sorted(declared(TopicConfig).items())
    ]
    return _table(("setting", "default", "broker-wide form"), rows)


def broker_settings() -> str:
    rows = [
        (
            f"`{name}`" + " (dynamic)" * (name in DYNAMIC_SETTINGS),
            "required" if name in REQUIRED else _default(each),
        )
        for name, each in sorted(declared(NodeConfig).items())
    ]
    return _table(("setting", "default"), rows)


def refreshed(page: str) -> str:
    tables = {each.__name__: each for each in (requests, topic_settings, broker_settings)}
    return GENERATED.sub(lambda match: match[1] + tables[match[2]]() + match[3], page)


if __name__ == "__main__":
    PAGE.write_text(refreshed(PAGE.read_text()))
