"""What a user can say about the files. The command line imports this without PySpark."""

import codecs
import enum
from dataclasses import dataclass
from pathlib import PurePosixPath

from floodmark.errors import UsageError


class Format(enum.StrEnum):
    CSV = "csv"
    TSV = "tsv"
    WORKBOOK = "workbook"
    JSON = "json"
    JSONL = "jsonl"
    PARQUET = "parquet"
    ARROW = "arrow"
    ORC = "orc"
    AVRO = "avro"


class DecimalMark(enum.StrEnum):
    POINT = "point"
    COMMA = "comma"


class DateOrder(enum.StrEnum):
    DMY = "dmy"
    MDY = "mdy"


class LastRow(enum.StrEnum):
    DATA = "data"
    TOTALS = "totals"


NO_QUOTE = "none"
COMPRESSED_ENDINGS = (".gz", ".bz2", ".zst")
_ENDINGS = {
    ".csv": Format.CSV,
    ".tsv": Format.TSV,
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], Format.WORKBOOK),
    ".json": Format.JSON,
    **dict.fromkeys([".jsonl", ".ndjson"], Format.JSONL),
    ".parquet": Format.PARQUET,
    **dict.fromkeys([".arrow", ".feather"], Format.ARROW),
    ".orc": Format.ORC,
    ".avro": Format.AVRO,
}


@dataclass(frozen=True, slots=True)
class FileOptions:
    schema: str | None = None
    format: Format | None = None
    encoding: str | None = None
    separator: str | None = None
    quote: str | None = None
    sheet: str | None = None
    header_row: int | None = None
    last_row: LastRow | None = None
    decimal_mark: DecimalMark | None = None
    date_order: DateOrder | None = None
    text_columns: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        # A tab is hard to type in a shell.
        if self.separator in ("tab", r"\t"):
            object.__setattr__(self, "separator", "\t")
        if self.quote not in (None, NO_QUOTE) and not _is_one_character(self.quote or "", " "):
            raise UsageError(f"--quote takes one character, or {NO_QUOTE}: {self.quote!r}")
        if self.separator is not None and not _is_one_character(self.separator, self.quote or '"'):
            raise UsageError(
                f"--separator takes one character other than a quote, or tab: {self.separator!r}"
            )
        if self.header_row is not None and self.header_row < 0:
            raise UsageError("--header-row counts from 1, and 0 says that there is no header")
        if self.encoding is not None:
            try:
                "\n".encode(codecs.lookup(self.encoding).name)
            except (LookupError, ValueError) as error:
                raise UsageError(f"--encoding {self.encoding!r} is not a known encoding") from error


def _is_one_character(text: str, excluded: str) -> bool:
    return len(text) == 1 and text not in (excluded, "\r", "\n")


def ending_of(name: str) -> str:
    return PurePosixPath(name.lower()).suffix


def is_archive(name: str) -> bool:
    return ending_of(name) == ".zip"


def format_of(name: str, given: Format | None) -> Format:
    is_compressed = ending_of(name) in COMPRESSED_ENDINGS
    if format := given or _ENDINGS.get(
        ending_of(name.rpartition(".")[0] if is_compressed else name)
    ):
        return format
    raise UsageError(
        f"{name}: the name must end in {', '.join(_ENDINGS)} or .zip, and "
        f"{', '.join(COMPRESSED_ENDINGS)} may follow; "
        "if it is in one of these formats, give --format"
    )
