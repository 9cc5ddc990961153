"""The second pass: rewrite each cell so that Spark's cast gives its value."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow
import pyarrow.compute
from pyspark.sql.types import BooleanType, DataType, NullType, StringType

from floodmark.pipeline.sources.files.options import DateOrder, DecimalMark
from floodmark.pipeline.sources.files.text import Decoder
from floodmark.pipeline.sources.files.untyped.forms import MISSING_WORDS, NO_VALUE, Word, form_of
from floodmark.pipeline.sources.files.untyped.numbers import plain_number, without_currency
from floodmark.pipeline.sources.files.untyped.passes import PartBlocks
from floodmark.pipeline.sources.files.untyped.times import iso_time, on_24_hour_clock

_MISFIT = "?"
"""No cast takes this."""


@dataclass(frozen=True, slots=True)
class TypedColumn:
    name: str
    type: DataType
    is_plain: bool = False
    """Apart from the usual words for a missing value, Spark's casts read each cell as it is."""
    marks: Mapping[str, DecimalMark] = field(default_factory=dict)
    """By separator."""
    orders: Mapping[str, DateOrder] = field(default_factory=dict)
    currency: str | None = None
    is_clock: bool = False
    is_declared: bool = False
    """By --schema, under which Spark's casts may read what has no form of ours."""
    has_strays: bool = False

    @property
    def may_misfit(self) -> bool:
        return self.has_strays or (self.is_declared and self.type != StringType())

    def rewritten(self, cells: Any, separator: str) -> Any:
        """Missing values become null."""
        if self.type == NullType():
            return pyarrow.nulls(len(cells), "string")
        if self.type == StringType() and not self.is_clock:
            return _without(cells, [""])
        cells = pyarrow.compute.utf8_trim_whitespace(cells)
        if self.is_plain:
            return _without(cells, ["", *MISSING_WORDS])
        encoded = cells.dictionary_encode()
        texts = [self._text(each, separator) for each in encoded.dictionary.to_pylist()]
        return pyarrow.array(texts, "string").take(encoded.indices)

    def _text(self, text: str, separator: str) -> str | None:
        mark, order = self.marks.get(separator), self.orders.get(separator)
        if text and mark and (number := plain_number(text, mark)):
            is_foreign = self.has_strays and without_currency(text)[1] not in ("", self.currency)
            return _MISFIT if is_foreign else number
        if order and (time := iso_time(text, order)):
            return time
        if (form := form_of(text)) in NO_VALUE:
            return None
        if self.is_clock:
            return on_24_hour_clock(text)
        if not self.is_declared:
            is_word = form is (Word.BOOLEAN if self.type == BooleanType() else Word.INFINITY)
            return text if is_word and not self.orders else _MISFIT
        # Under --schema, 007 is a number too. But 1.5 is not, where the comma marks decimals.
        return _MISFIT if mark is DecimalMark.COMMA and "." in text else text


def columns_of(count: int) -> str:
    cells = (f"cell{place} STRING" for place in range(count))
    return ", ".join(["rank INT, row LONG, problem STRING, text STRING, bytes BINARY", *cells])


def convert_part(
    columns: Sequence[TypedColumn], with_text: bool, task: PartBlocks
) -> Iterator[Any]:
    """Yield batches with the columns of `columns_of`. Only rejects need `text` and `bytes`."""
    table, decoder = task.table, Decoder.for_lines(task.table.encoding)
    names = [each.split()[0] for each in columns_of(len(columns)).split(",")]

    def batch(
        numbers: Sequence[int], contents: Sequence[bytes], problems: Any, cells: Mapping[str, Any]
    ) -> Any:
        nulls = pyarrow.nulls(len(numbers), "string")
        arrays = [
            pyarrow.repeat(pyarrow.scalar(task.part.rank, "int32"), len(numbers)),
            pyarrow.array(numbers, "int64"),
            nulls if problems is None else pyarrow.array(problems, "string"),
            pyarrow.array(map(decoder.text, contents), "string") if with_text else nulls,
            pyarrow.array(contents, "binary") if with_text else nulls.cast("binary"),
            *(
                each.rewritten(cells[each.name], table.separator) if each.name in cells else nulls
                for each in columns
            ),
        ]
        return pyarrow.record_batch(arrays, names=names)

    for block in task.blocks:
        if block.numbers:
            yield batch(block.numbers, block.contents, None, block.columns)
        if bad := block.bad:
            yield batch(
                [row.number for row in bad],
                [row.content for row in bad],
                [row.problem for row in bad],
                {},
            )


def _without(cells: Any, words: list[str]) -> Any:
    is_missing = pyarrow.compute.is_in(cells, pyarrow.array(words))
    return pyarrow.compute.if_else(is_missing, pyarrow.scalar(None, "string"), cells)
