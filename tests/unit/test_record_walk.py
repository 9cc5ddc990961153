"""The walk over a batch's records, compiled and as plain Python."""

import os
import runpy
import shutil
import sysconfig
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as some

from floodmark.protocol import record_pack, record_walk
from floodmark.protocol.batch import HEADER_BYTES
from tests.support.batches import client_batch, timed_batch
from tests.support.generated import mutated, repeatably

SOURCE = Path(record_walk.__file__).with_name("record_walk.py")
WALKS = {"installed": record_walk.RecordWalk, "plain": runpy.run_path(str(SOURCE))["RecordWalk"]}
FINDINGS = ("index", "smallest_timestamp_delta", "largest_timestamp_delta", "first_without_key")
EITHER_WALK = pytest.mark.parametrize("make_walk", WALKS.values(), ids=WALKS)

FIELD = some.none() | some.binary(max_size=200)
HEADERS = some.lists(some.tuples(some.text(max_size=3), FIELD), max_size=2)
RECORDS = some.lists(
    some.tuples(some.integers(0, 2**62), FIELD, FIELD, HEADERS), min_size=1, max_size=5
)


def findings(make_walk, records, count):
    walk = make_walk(records)
    try:
        walk.check(count)
    except ValueError as error:
        return walk.index, str(error)
    return tuple(getattr(walk, name) for name in FINDINGS)


@pytest.mark.parametrize("module", [record_walk, record_pack])
def test_it_is_compiled_where_a_c_compiler_exists(module):
    if os.environ.get("CC") == "false":
        assert module.__file__.endswith(".py"), "`make test-other` must run uncompiled"
        return
    compiler = (sysconfig.get_config_var("CC") or "cc").split()[0]
    if not shutil.which(compiler) or not Path(sysconfig.get_path("include"), "Python.h").exists():
        pytest.skip("there is no C compiler, or no Python.h for it")
    assert module.__file__.endswith(tuple(EXTENSION_SUFFIXES))


@EITHER_WALK
@repeatably
@given(records=RECORDS)
def test_it_reports_what_a_client_wrote(make_walk, records):
    deltas = [timestamp - records[0][0] for timestamp, *_ in records]
    keyless = next((index for index, record in enumerate(records) if record[1] is None), -1)
    found = findings(make_walk, client_batch(records)[HEADER_BYTES:], len(records))
    assert found == (len(records), min(deltas), max(deltas), keyless)


@repeatably
@given(records=RECORDS, seed=some.integers())
def test_both_forms_agree_on_mutated_records(records, seed):
    random, data = Random(seed), client_batch(records)[HEADER_BYTES:]
    for _ in range(100):
        spoilt = mutated(data, random)
        installed, plain = (findings(each, spoilt, len(records)) for each in WALKS.values())
        assert installed == plain


def record(*fields):
    body = b"".join(fields)
    return bytes([2 * len(body)]) + body


ZERO, NULL, ONE = b"\x00", b"\x01", b"\x02"


@EITHER_WALK
@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (b"", "ends inside"),
        (ZERO, "length runs past"),
        (record(ZERO * 3, NULL * 2, ZERO)[:-1], "length runs past"),
        (record(ZERO * 3, NULL * 2, ZERO) + ZERO, "bytes follow"),
        (record(ZERO * 2, ONE, NULL * 2, ZERO), "not consecutive"),
        (record(ZERO * 3, b"\x03", NULL, ZERO), "runs past its record"),
        (record(ZERO * 3, NULL, b"\x7e", ZERO), "runs past its record"),
        (record(ZERO * 3, NULL * 3), "negative header count"),
        (record(ZERO * 3, NULL * 2, ONE, NULL * 2), "null key"),
        (record(ZERO * 3, NULL * 2, ZERO * 2), "do not fill"),
        (record(ZERO, b"\xff" * 9 + b"\x02", ZERO, NULL * 2, ZERO), "too long"),
        # Java's reader gives up after five bytes, so this would stop its consumers for good.
        (record(ZERO * 2, b"\x80" * 5 + ZERO, NULL * 2, ZERO), "too long"),
    ],
)
def test_it_names_what_is_wrong(make_walk, data, problem):
    with pytest.raises(ValueError, match=problem):
        make_walk(data).check(1)


@EITHER_WALK
@pytest.mark.parametrize(("delta", "index"), [(-9, 0), (0, 0), (1, 2), (7, 2), (8, 4), (10, -1)])
def test_it_finds_the_first_record_at_or_after_a_time(make_walk, delta, index):
    assert make_walk(timed_batch(10, 5, 17, 11, 19)[HEADER_BYTES:]).find(5, delta) == index
