"""Reads and writes Java's .properties format, in which Kafka's settings files are written."""

import re
from collections.abc import Mapping

# A logical line runs on while it ends in an odd number of backslashes; a comment never does.
_LINE = re.compile(r"[ \t\f]*(?:[#!][^\n]*|((?:\\.|[^\\\n])*))\\?(?:\n|\Z)", re.DOTALL)
_CONTINUATION = re.compile(r"(\\[^\n])|\\\n[ \t\f]*")
_PAIR = re.compile(r"((?:\\.|[^\\=: \t\f])*)[ \t\f]*[=:]?[ \t\f]*(.*)")
_ESCAPE = re.compile(
    r"\\(u[Dd][89ABab][0-9A-Fa-f]{2}\\u[Dd][C-Fc-f][0-9A-Fa-f]{2}|u[0-9A-Fa-f]{4}|.)"
)
_CONTROL_CHARACTERS = {"t": "\t", "n": "\n", "r": "\r", "f": "\f"}


def _unescape(found: re.Match[str]) -> str:
    code = found[1]
    if len(code) == 1:
        return _CONTROL_CHARACTERS.get(code, code)
    return bytes.fromhex(code[1:5] + code[7:]).decode("utf-16-be", "surrogatepass")


def parse_properties(text: str) -> dict[str, str]:
    values = {}
    for line in _LINE.finditer(re.sub(r"\r\n?", "\n", text)):
        if line[1] and (pair := _PAIR.match(_CONTINUATION.sub(r"\1", line[1]))):
            values[_ESCAPE.sub(_unescape, pair[1])] = _ESCAPE.sub(_unescape, pair[2])
    return values


def format_properties(values: Mapping[str, str]) -> str:
    def escape(special: str, text: str) -> str:
        return re.sub(special, lambda found: f"\\u{ord(found[0]):04x}", text)

    return "".join(
        escape(r"[\\\x00-\x20=:#!]", name)
        + "="
        + escape(r"[\\\x00-\x1f\udc80-\udcff]|^ ", value)
        + "\n"
        for name, value in values.items()
    )
