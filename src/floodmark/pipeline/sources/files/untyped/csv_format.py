"""CSV and TSV. Libraries parse them, and this module numbers the rows and names their faults."""

import csv
import itertools
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow.csv

from floodmark.pipeline.sources.files.text import MAX_LINE_BYTES, Decoder
from floodmark.pipeline.sources.files.untyped.rows import Row

_STRAY_QUOTE = 'a quoted value holds a stray quote; write it as "", or see --quote'
_OPEN_QUOTE = 'a quote is never closed; write it as "" within quotes, or see --quote'


@dataclass(frozen=True, slots=True)
class Dialect:
    separator: str
    quote: str | None = '"'
    has_space_after_separator: bool = False

    def reader(self, lines: Iterable[str], *, strict: bool = True) -> Iterator[list[str]]:
        return csv.reader(
            lines,
            delimiter=self.separator,
            quotechar=self.quote,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            skipinitialspace=self.has_space_after_separator,
            strict=strict,
        )

    def plain_columns(self, lines: list[bytes], width: int) -> list[Any] | None:
        """Parse lines of ASCII without quotes, or return None. pyarrow is ten times as fast.

        It is kept from the other lines, since it would drop a stray quote unseen.
        """
        content = b"\n".join(lines)
        has_quote = self.quote is not None and self.quote.encode() in content
        if (
            has_quote
            or self.has_space_after_separator
            or not (self.separator.isascii() and content.isascii())
        ):
            return None
        names = list(map(str, range(width)))
        try:
            table = pyarrow.csv.read_csv(
                pyarrow.BufferReader(content),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(content) + 1, column_names=names
                ),
                pyarrow.csv.ParseOptions(delimiter=self.separator, quote_char=False),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, "string")),
            )
        except pyarrow.ArrowInvalid:
            return None
        return (
            [each.combine_chunks() for each in table.columns] if len(table) == len(lines) else None
        )


class CsvParser:
    """Takes its lines a block at a time: `next_lines`, and then `rows` or `skip`."""

    def __init__(
        self, lines: Iterator[bytes], dialect: Dialect, decoder: Decoder, first: int = 1
    ) -> None:
        self._lines, self._dialect, self.decoder = lines, dialect, decoder
        self._waiting = deque[bytes]()
        self.next_number = first
        self.rows_spanning_lines = 0
        self.ended_in_quotes = False
        csv.field_size_limit(MAX_LINE_BYTES)

    def next_lines(self, count: int, max_bytes: int) -> list[bytes]:
        """Return about so many lines, or none at the end."""
        block, size = list[bytes](), 0
        while size < max_bytes and (
            some := list(itertools.islice(self._lines, min(count - len(block), 50)))
        ):
            block += some
            size += sum(map(len, some))
        self._waiting.extend(block)
        return block

    def skip(self) -> None:
        """Count each of those lines as a row."""
        self.next_number += len(self._waiting)
        self._waiting.clear()

    def rows(self) -> Iterator[Row]:
        """Yield the rows that begin in those lines, blank and bad ones too."""
        decoder, waiting, taken = self.decoder, self._waiting, list[bytes]()

        def texts() -> Iterator[str]:
            while (line := waiting.popleft() if waiting else next(self._lines, None)) is not None:
                taken.append(line)
                yield decoder.text(line) + "\n"
            self.ended_in_quotes = True

        reader = self._dialect.reader(texts())
        while waiting:
            taken.clear()
            failures, problem = decoder.failures, None
            try:
                cells = next(reader)
            except csv.Error as error:
                if not (cells := self._mended(taken)):
                    is_stray = len(taken) == 1 and "expected after" in str(error)
                    problem = _STRAY_QUOTE if is_stray else _OPEN_QUOTE
                    # A quote that never closes spoils its own line, not the rest of the file.
                    waiting.extendleft(reversed(taken[1:]))
                    del taken[1:]
                    cells = [decoder.text(taken[0])]
                reader = self._dialect.reader(texts())
            if decoder.failures > failures:
                problem = problem or decoder.problem
            self.rows_spanning_lines += len(taken) > 1
            self.next_number += 1
            yield Row(self.next_number - 1, cells, b"\n".join(taken), problem)

    def _mended(self, lines: list[bytes]) -> list[str]:
        """People who line up their columns put spaces after a closing quote. The module refuses."""
        quote, separator = (
            re.escape(each or "") for each in (self._dialect.quote, self._dialect.separator)
        )
        text = "\n".join(map(self.decoder.text, lines))
        trimmed = re.sub(rf"(?<={quote}) +(?={separator}|\Z)", "", text)
        try:
            cells = next(self._dialect.reader([trimmed]))
        except csv.Error:
            return []
        # The pattern also matches inside a value, which must not lose a space.
        lenient = next(self._dialect.reader([text], strict=False))
        return cells if list(map(str.rstrip, cells)) == list(map(str.rstrip, lenient)) else []
