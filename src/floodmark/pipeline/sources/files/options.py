"""What a user can say about the files. The command line imports this without PySpark."""

import codecs
import enum
from dataclasses import dataclass
from pathlib import PurePosixPath

from floodmark.errors import UsageError


class Format(enum.StrEnum):
    CSV = "csv"
    TSV = "tsv"
    JSON = "json"
    JSONL = "jsonl"
    PARQUET = "parquet"


class DecimalMark(enum.StrEnum):
    POINT = "point"
    COMMA = "comma"


class DateOrder(enum.StrEnum):
    DMY = "dmy"
    MDY = "mdy"


_ENDINGS = {f".{format}": format for format in Format} | {".ndjson": Format.JSONL}


@dataclass(frozen=True, slots=True)
class FileOptions:
    key: str | None = None
    schema: str | None = None
    format: Format | None = None
    encoding: str | None = None
    separator: str | None = None
    header_row: int | None = None
    decimal_mark: DecimalMark | None = None
    date_order: DateOrder | None = None
    text_columns: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        # A tab is hard to type in a shell.
        if self.separator in ("tab", r"\t"):
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise UsageError(
                f"--separator takes one character other than a quote, or tab: {self.separator!r}"
            )
        if self.header_row is not None and self.header_row < 1:
            raise UsageError("--header-row counts from 1")
        if self.encoding is not None:
            try:
                "\n".encode(codecs.lookup(self.encoding).name)
            except (LookupError, ValueError) as error:
                raise UsageError(f"--encoding {self.encoding!r} is not a known encoding") from error


def format_of(name: str, given: Format | None) -> Format:
    ending = PurePosixPath(name.lower().removesuffix(".gz")).suffix
    if format := given or _ENDINGS.get(ending):
        return format
    raise UsageError(
        f"{name}: the name must end in {', '.join(_ENDINGS)} (or one of those and .gz); "
        "if it is in one of these formats, give --format"
    )
