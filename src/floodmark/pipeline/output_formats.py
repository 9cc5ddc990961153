"""The choices that the commands show in their help, which must not wait for Spark to load."""

import enum

from floodmark.errors import UsageError


class OutputFormat(enum.StrEnum):
    PARQUET = "parquet"
    DELTA = "delta"
    ICEBERG = "iceberg"


class ChangeFormat(enum.StrEnum):
    DEBEZIUM = "debezium"


def output_format(given: str | None, catalog: str | None) -> OutputFormat:
    if catalog is None:
        return OutputFormat(given or OutputFormat.PARQUET)
    if given not in (None, OutputFormat.ICEBERG):
        raise UsageError(f"a catalog holds Iceberg tables, and the format is {given}")
    return OutputFormat.ICEBERG
