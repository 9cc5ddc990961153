"""CSV and TSV. Python's csv module parses them, and this module numbers rows and words faults."""

import csv
import itertools
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from floodmark.pipeline.sources.files.text import MAX_LINE_BYTES, Decoder
from floodmark.pipeline.sources.files.untyped.rows import Row

_STRAY_QUOTE = 'a quoted value holds a stray quote; write it as "", or see --quote'
_OPEN_QUOTE = 'a quote is never closed; write it as "" within quotes, or see --quote'


@dataclass(frozen=True, slots=True)
class Dialect:
    separator: str
    quote: str | None = '"'
    has_space_after_separator: bool = False

    def reader(self, lines: Iterable[str]) -> Iterator[list[str]]:
        return csv.reader(
            lines,
            delimiter=self.separator,
            quotechar=self.quote,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            skipinitialspace=self.has_space_after_separator,
            strict=True,
        )


class CsvParser:
    def __init__(self, dialect: Dialect, decoder: Decoder) -> None:
        self._dialect, self.decoder = dialect, decoder
        self.rows_read = 0
        self.rows_spanning_lines = 0
        self.ended_in_quotes = False
        csv.field_size_limit(MAX_LINE_BYTES)

    def rows(self, lines: Iterator[bytes], first: int = 1) -> Iterator[Row]:
        """Yield every row, blank and bad ones too."""
        decoder, taken, put_back = self.decoder, list[bytes](), deque[bytes]()

        def texts() -> Iterator[str]:
            while (line := put_back.popleft() if put_back else next(lines, None)) is not None:
                taken.append(line)
                yield decoder.text(line) + "\n"
            self.ended_in_quotes |= bool(taken)

        reader = self._dialect.reader(texts())
        for number in itertools.count(first):
            taken.clear()
            failures, problem = decoder.failures, None
            try:
                cells = next(reader)
            except StopIteration:
                return
            except csv.Error as error:
                cells, problem = self._mended(taken), None
                if not cells:
                    is_stray = len(taken) == 1 and "expected after" in str(error)
                    problem = _STRAY_QUOTE if is_stray else _OPEN_QUOTE
                    # A quote that never closes spoils its own line, not the rest of the file.
                    put_back.extendleft(reversed(taken[1:]))
                    del taken[1:]
                    cells = [decoder.text(taken[0])]
                reader = self._dialect.reader(texts())
            if decoder.failures > failures:
                problem = problem or decoder.problem
            self.rows_read += 1
            self.rows_spanning_lines += len(taken) > 1
            yield Row(number, cells, b"\n".join(taken), problem)

    def _mended(self, lines: list[bytes]) -> list[str]:
        """People who line up their columns put spaces after a closing quote. The module refuses."""
        quote, separator = (
            re.escape(each or "") for each in (self._dialect.quote, self._dialect.separator)
        )
        text = "\n".join(map(self.decoder.text, lines))
        try:
            return next(
                self._dialect.reader([re.sub(rf"(?<={quote}) +(?={separator}|\Z)", "", text)])
            )
        except csv.Error:
            return []
