"""The lines of a text file, and their text."""

import codecs
import io
from collections.abc import Iterator
from dataclasses import dataclass

from bs4.dammit import EncodingDetector, UnicodeDammit

from floodmark.errors import FloodmarkError
from floodmark.pipeline.sources.files.input_file import InputFile
from floodmark.pipeline.sources.files.streams import Stream

MAX_LINE_BYTES = 64 * 1024 * 1024
_UTF_8, _WINDOWS = "utf-8", "windows-1252"
_OTHER_FORMATS = {
    b"\x1f\x8b": "is gzipped: its name must end in .gz",
    b"PK\x03\x04": "is a ZIP archive or a workbook: its name must end in .zip, .xlsx or .ods",
    b"\xd0\xcf\x11\xe0": "is a workbook: give --format workbook",
    b"PAR1\x15": "is Parquet: give --format parquet",
    b"(\xb5/\xfd": "is compressed: its name must end in .zst",
}


def declared_encoding(file: InputFile, start: bytes, given: str | None) -> str | None:
    """Return what a byte order mark or else the user says. `start` is the file's first bytes."""
    for signature, advice in _OTHER_FORMATS.items():
        if start.startswith(signature):
            raise FloodmarkError(f"{file} {advice}")
    encoding = EncodingDetector.strip_byte_order_mark(start)[1] or given
    if b"\0" in start[:4] and not is_wide(encoding):
        raise FloodmarkError(
            f"{file} is not text; if it is UTF-16, give --encoding utf-16-le or utf-16-be"
        )
    return encoding


def is_wide(encoding: str | None) -> bool:
    """In such an encoding, the ends of lines cannot be found among the bytes."""
    return encoding is not None and b"\n".decode(encoding, "ignore") != "\n"


def lines_of(stream: Stream, encoding: str | None) -> Iterator[bytes]:
    """Yield the lines without their ends, as Spark does. Those of a wide encoding are in UTF-8."""
    # Latin-1 has a character for each byte, so it lets Python find the lines and changes nothing.
    outer, inner = (encoding, _UTF_8) if is_wide(encoding) else ("latin-1", "latin-1")
    with io.TextIOWrapper(stream, outer) as reader:
        while line := reader.readline(MAX_LINE_BYTES):
            if len(line) == MAX_LINE_BYTES:
                raise ValueError(f"a line is longer than {MAX_LINE_BYTES // 2**20} MB")
            yield line.removesuffix("\n").encode(inner)


@dataclass(slots=True)
class Decoder:
    """Takes each line alone, so that tasks which share a file need not agree on its encoding."""

    encoding: str | None
    windows_lines: int = 0
    failures: int = 0

    @classmethod
    def for_lines(cls, encoding: str | None) -> "Decoder":
        return cls(_UTF_8 if is_wide(encoding) else encoding)

    def text(self, content: bytes) -> str:
        if self.encoding is None and content.isascii():
            return content.decode()
        allowed = [codecs.lookup(self.encoding).name] if self.encoding else [_UTF_8, _WINDOWS]
        decoded = UnicodeDammit(content, known_definite_encodings=allowed)
        if decoded.contains_replacement_characters or decoded.original_encoding not in allowed:
            self.failures += bool(content)
        elif self.encoding is None:
            self.windows_lines += decoded.original_encoding == _WINDOWS
        return (decoded.unicode_markup or "").removeprefix("\ufeff")

    @property
    def problem(self) -> str:
        name = self.encoding.upper() if self.encoding else "UTF-8 or Windows-1252"
        return f"not {name} text (see --encoding)"


WINDOWS_NOTE = "not UTF-8, so read as Windows-1252; --encoding names another."
