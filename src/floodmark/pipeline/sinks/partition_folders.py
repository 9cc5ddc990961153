"""The folders of `--partition-by`, and the values that their names cannot carry.

Readers guess a column's type from names like `zip=00501`, and pandas fails on a null there. Such a
column stays in the files instead, and its folders are named after a copy: `zip_folder=00501`.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self
from urllib.parse import unquote

from pyspark.sql import DataFrame, DataFrameWriter, functions
from pyspark.sql.types import StringType, StructType

from floodmark.errors import UsageError
from floodmark.pipeline.location import HIDDEN_PREFIXES
from floodmark.pipeline.schema.names import listed, named

_SUFFIX = "_folder"
# Spark writes this for empty text too.
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_NO_VALUE = "none"
_GUESSED_AS_OTHER = re.compile(
    r"\s*([-+]?(\d[\d_]*\.?\d*|\.\d+)(e[-+]?\d+)?|0[xb][\da-f]+|[-+]?(inf|infinity|nan)"
    r"|true|false|null)\s*",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Partitioning:
    columns: Sequence[str]
    in_files: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        for name in self.columns:
            if name.startswith(HIDDEN_PREFIXES):
                raise UsageError(
                    f"--partition-by {name!r}: readers pass over a folder whose name begins with "
                    ". or _; rename the column with sql first"
                )

    def writer(self, table: DataFrame) -> DataFrameWriter:
        if unknown := [name for name in self.columns if name not in table.columns]:
            raise UsageError(
                f"--partition-by {unknown[0]!r} is not among the columns {listed(table.columns)}"
            )
        for name in self.in_files:
            if name + _SUFFIX in table.columns:
                raise UsageError(f"--partition-by {name!r} needs the name {name + _SUFFIX!r}")
            text = functions.nullif(named(name).cast("string"), functions.lit(""))
            table = table.withColumn(
                name + _SUFFIX, functions.coalesce(text, functions.lit(_NO_VALUE))
            )
        names = (name + _SUFFIX * (name in self.in_files) for name in self.columns)
        return table.write.partitionBy(*names)

    def fit_for(self, folders: Sequence[Sequence[str]], schema: StructType) -> Self:
        """Keep those columns in the files that readers would get wrong from these folders."""
        misread = {
            name
            for path in folders
            for name, value in self.values_in(path).items()
            if value is None
            or (schema[name].dataType == StringType() and _GUESSED_AS_OTHER.fullmatch(value))
        }
        return replace(self, in_files=self.in_files | misread)

    def values_in(self, path: Sequence[str]) -> dict[str, str | None]:
        """Return the values that a file has only in the names of its folders."""
        parts = (map(unquote, folder.split("=", 1)) for folder in path)
        return {
            name: None if value == _HIVE_NULL else value
            for column, (name, value) in zip(self.columns, parts, strict=True)
            if name == column
        }

    def renamed(self, path: Sequence[str]) -> list[str]:
        """Return the folders in which a file belongs now."""
        moving = self.values_in(path).keys() & self.in_files
        return [
            folder.replace("=", f"{_SUFFIX}=", 1).replace(_HIVE_NULL, _NO_VALUE)
            if column in moving
            else folder
            for column, folder in zip(self.columns, path, strict=True)
        ]
