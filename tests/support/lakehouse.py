"""Delta and Iceberg tables, as their own libraries and Polars read them."""

import os
from pathlib import Path

import deltalake
import polars
import pyarrow
from pyiceberg.table import StaticTable

from tests.support import s3

os.environ["POLARS_ICEBERG_PLANNER"] = "pyiceberg"
FORMATS = ["delta", "iceberg"]


def opened(format, place):
    """Return None if there is no table yet."""
    place, is_remote = str(place), "://" in str(place)
    mark = (
        "_delta_log/00000000000000000000.json"
        if format == "delta"
        else "metadata/version-hint.text"
    )
    if not (s3.contents(f"{place}/{mark}") if is_remote else Path(place, mark).exists()):
        return None
    if format == "delta":
        return deltalake.DeltaTable(place, storage_options={"AWS_ALLOW_HTTP": "true"})
    settings = {"s3.endpoint": os.environ["AWS_ENDPOINT_URL"]} if is_remote else {}
    return StaticTable.from_metadata(place, settings)


def arrow_table(format, place):
    if (table := opened(format, place)) is None:
        return pyarrow.table({})
    if format == "iceberg":
        return table.scan().to_arrow()
    return pyarrow.table(
        deltalake.QueryBuilder().register("t", table).execute("SELECT * FROM t").read_all()
    )


def rows(format, place):
    """Both readers must agree."""
    found = sorted(arrow_table(format, place).to_pylist(), key=repr)
    if found and "://" not in str(place):
        scan = polars.scan_delta if format == "delta" else polars.scan_iceberg
        in_polars = (
            scan(opened(format, place)).collect().to_arrow().to_pylist(maps_as_pydicts="strict")
        )
        expected = arrow_table(format, place).to_pylist(maps_as_pydicts="strict")
        assert sorted(map(_plain, in_polars)) == sorted(map(_plain, expected))
    return found


def column(format, place, name):
    return sorted(each[name] for each in rows(format, place))


def data_files(format, place):
    table = opened(format, place)
    if format == "delta":
        return set(table.file_uris())
    return {each.file.file_path for each in table.scan().plan_files()}


def _plain(value):
    """Polars has a map as a list of entries, and its own class for UTC."""
    if (
        isinstance(value, list)
        and value
        and all(isinstance(each, dict) and each.keys() == {"key", "value"} for each in value)
    ):
        value = {each["key"]: each["value"] for each in value}
    if isinstance(value, dict):
        return str(sorted((name, _plain(each)) for name, each in value.items()))
    return str(list(map(_plain, value)) if isinstance(value, list) else value)
