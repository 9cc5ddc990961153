"""Arrow columns become the records that another client reads, compiled and as plain Python."""

import runpy
from pathlib import Path
from unittest.mock import patch

import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as some
from kafka.partitioner.default import murmur2
from kafka.record.default_records import DefaultRecordBatch

from floodmark.pipeline.sinks.topic import packing
from floodmark.protocol import record_pack
from tests.support.generated import repeatably

PLAIN = runpy.run_path(str(Path(record_pack.__file__).with_name("record_pack.py")))
FORMS = {"installed": vars(record_pack), "plain": PLAIN}
FORMS = {kind: {name: FORMS[kind][name] for name in ("Cells", "RecordPack")} for kind in FORMS}
MAX_BYTES = 700
SCHEMA = pyarrow.schema(
    {
        "key": pyarrow.binary(),
        "value": pyarrow.binary(),
        "timestamp": pyarrow.int64(),
        "headers": pyarrow.list_(
            pyarrow.struct({"key": pyarrow.string(), "value": pyarrow.binary()})
        ),
        "rank": pyarrow.int64(),
    }
)
FIELD = some.none() | some.binary(max_size=140)
HEADERS = some.lists(some.tuples(some.text(max_size=3), FIELD), max_size=2)
ROWS = some.lists(
    some.tuples(FIELD, FIELD, some.integers(0, 2**62), HEADERS, some.integers(0, 1)), max_size=30
)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@repeatably
@given(rows=ROWS, skipped=some.integers(0, 3), partitions=some.integers(1, 3))
def test_rows_keep_their_content_and_order_on_javas_partition(form, rows, skipped, partitions):
    named = [dict(zip(SCHEMA.names, row, strict=True)) for row in rows]
    table = pyarrow.RecordBatch.from_pylist(named, SCHEMA)[skipped:]
    with patch.multiple(packing, **form):
        batches = list(packing.Packer(partitions, MAX_BYTES, 0).batches(table))

    read, expected = ([[] for _ in range(partitions)] for _ in range(2))
    for partition, rank, data in batches:
        batch = DefaultRecordBatch(bytes(data))
        assert batch.validate_crc() and len(data) <= MAX_BYTES
        records = [(each.key, each.value, each.timestamp, each.headers, rank) for each in batch]
        assert batch.max_timestamp == max(record[2] for record in records)
        read[partition] += records
    for row in rows[skipped:]:
        placed_by = (row[1] or b"") if row[0] is None else row[0]
        expected[(murmur2(placed_by) & 0x7FFFFFFF) % partitions].append(row)
    assert read == expected
