"""A task's work: find the text of each object in a JSON file."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import pyarrow

from floodmark.errors import FloodmarkError
from floodmark.pipeline.formats.json.values import NOT_AN_OBJECT
from floodmark.pipeline.sources.files.input_file import InputFile
from floodmark.pipeline.sources.files.streams import Stream, opened
from floodmark.pipeline.sources.files.tasks import Part
from floodmark.pipeline.sources.files.text import Decoder

COLUMNS = (
    "rank INT, start LONG, row LONG, text STRING, bytes BINARY, problem STRING, windows BOOLEAN"
)
MAX_DOCUMENT_BYTES = 1024 * 1024 * 1024
_TYPES = ("int32", "int64", "int64", "string", "binary", "string", "bool")
_ROWS_IN_A_BATCH = 5000
_NOT_SPACE = re.compile(r"\S")
_CONSTANTS = {"NaN": None, "Infinity": "Infinity", "-Infinity": "-Infinity"}


class _Row(NamedTuple):
    number: int
    text: str | None  # None for a blank line
    content: bytes
    problem: str | None = None


@dataclass(frozen=True, slots=True)
class ObjectReader:
    files: Sequence[InputFile]
    encodings: Mapping[int, str | None]
    first_rows: Mapping[Part, int] | None = None
    """Given these, rows have their true numbers and their bytes, as rejects need."""

    def read_lines(self, part: Part, lines: Iterator[bytes]) -> Iterator[Any]:
        decoder = Decoder.for_lines(self.encodings[part.rank])

        def row(number: int, line: bytes) -> _Row:
            failures, text = decoder.failures, decoder.text(line)
            problem = decoder.problem if decoder.failures > failures else None
            if not text.strip(" \t\x1a"):
                return _Row(number, None, line)
            return _Row(number, text, line, problem or _syntax_problem(text))

        first = (self.first_rows or {}).get(part, 1)
        return self._batches(part, map(row, itertools.count(first), lines), decoder)

    def read_document(self, rank: int, remote: Stream | None) -> Iterator[Any]:
        file, decoder = self.files[rank], Decoder(self.encodings[rank])
        with opened(file, remote, decompress=True) as stream:
            content = bytearray()
            while len(content) <= MAX_DOCUMENT_BYTES and (block := stream.read(2**24)):
                content += block
            check_document_size(file, len(content))
            text = decoder.text(bytes(content))
            del content
            if decoder.failures:
                raise FloodmarkError(f"{file}: {decoder.problem}")
            rows = map(_row_of, itertools.count(1), _values(text))
            yield from self._batches(Part(rank), rows, decoder)

    def _batches(self, part: Part, rows: Iterator[_Row], decoder: Decoder) -> Iterator[Any]:
        while some := list(itertools.islice(rows, _ROWS_IN_A_BATCH)):
            numbers, texts, contents, problems = zip(*some, strict=True)
            ranks, starts, nulls, windows = (
                [each] * len(some) for each in (*part, None, decoder.windows_lines > 0)
            )
            kept = nulls if self.first_rows is None else contents
            columns = (ranks, starts, numbers, texts, kept, problems, windows)
            names = [each.split()[0] for each in COLUMNS.split(",")]
            yield pyarrow.record_batch(list(map(pyarrow.array, columns, _TYPES)), names=names)


def check_document_size(file: InputFile, size: int) -> None:
    if size > MAX_DOCUMENT_BYTES:
        raise FloodmarkError(f"{file} holds over 1 GB of JSON: save it as JSON Lines, of any size")


def _syntax_problem(line: str) -> str | None:
    """Spark would let single quotes and bare tabs pass, on which the topic's readers then fail."""
    try:
        if "NaN" in line or "Infinity" in line:
            json.loads(line, parse_int=str)
        else:
            msgspec.json.decode(line, type=msgspec.Raw)
    except (ValueError, RecursionError):
        return NOT_AN_OBJECT
    return None


def _values(text: str) -> Iterator[object]:
    """Yield the items of a top-level array, or the values that follow each other."""
    parser = json.JSONDecoder(
        object_pairs_hook=_compact,
        parse_float=msgspec.Raw,
        parse_int=msgspec.Raw,
        parse_constant=_CONSTANTS.__getitem__,
    )
    position = 0
    while start := _NOT_SPACE.search(text, position):
        value, position = parser.raw_decode(text, start.start())
        yield from value if isinstance(value, list) else [value]


def _compact(pairs: Iterable[tuple[str, object]]) -> msgspec.Raw:
    """Write an object as soon as it is parsed, since its text takes far less memory.

    Numbers stay `Raw`, and so keep their digits. Repeated names stay too, and make a bad row.
    """
    try:
        return msgspec.Raw(msgspec.json.encode({_Name(name): value for name, value in pairs}))
    except UnicodeEncodeError as error:
        raise ValueError(f"a string holds half of a character: {error.object[:40]!a}") from None


class _Name(str):
    """A dictionary keeps each of these, however they are spelled."""

    __slots__ = ()
    __hash__ = object.__hash__
    __eq__ = object.__eq__


def _row_of(number: int, value: object) -> _Row:
    content = msgspec.json.encode(value)
    return _Row(number, content.decode(), content)
