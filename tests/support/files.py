"""Make small files, and look at the records that are read from them."""

import io
import json
import zipfile
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet

from floodmark.pipeline.sources.files.records import Records


def pairs(records: Records) -> list[tuple[str | None, str]]:
    """The sort is stable, so each file's rows stay in the order that Spark has them in."""
    rows = sorted(records.frame.collect(), key=lambda row: row.rank)
    assert len(rows) == records.count
    return [(row.key, row.value) for row in rows]


def objects(records: Records) -> list[dict[str, Any]]:
    return [json.loads(value) for _, value in pairs(records)]


def types(records: Records) -> dict[str, str]:
    assert records.schema is not None
    return {field.name: field.dataType.simpleString() for field in records.schema}


def rejects(records: Records) -> list[tuple[str, int, bytes, str]]:
    assert records.rejects is not None
    rows = records.rejects.collect()
    assert len(rows) == records.rejected
    return sorted((Path(row.file).name, row.row, bytes(row.bytes), row.reason) for row in rows)


def table(columns: dict[str, list[str]], separator: str = ",") -> bytes:
    lines = [list(columns), *zip(*columns.values(), strict=True)]
    return "\n".join(map(separator.join, lines)).encode()


def parquet(**columns: Any) -> bytes:
    sink = pyarrow.BufferOutputStream()
    pyarrow.parquet.write_table(pyarrow.table(columns), sink)
    return bytes(sink.getvalue())


def zipped(members: dict[str, bytes]) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()
