"""A job that follows its source ends well at SIGTERM, wherever that finds it."""

import sys

import pytest

from tests.support.commands import run

JOB = """
import signal, threading, weakref
from floodmark import FloodmarkError
from floodmark.cli.pipeline.running import running_job

def turned_into_another_error():
    try:
        signal.raise_signal(signal.SIGTERM)
    finally:
        raise ConnectionError

def dropped_in_a_finalizer():
    weakref.finalize(set(), signal.raise_signal, signal.SIGTERM)
    threading.Event().wait()

def failing_while_it_stops():
    try:
        signal.raise_signal(signal.SIGTERM)
    finally:
        raise FloodmarkError("the disk is full")

with running_job(until_interrupted=True):
    {}()
print("ended")
"""


@pytest.mark.parametrize("fate", ["turned_into_another_error", "dropped_in_a_finalizer"])
def test_the_interruption_gets_through(fate):
    assert run("-c", JOB.format(fate), program=[sys.executable]) == (0, "ended\n", "")


def test_a_failure_while_the_job_stops_is_not_hidden():
    status, _, errors = run("-c", JOB.format("failing_while_it_stops"), program=[sys.executable])
    assert status == 1 and errors.endswith("the disk is full\n")
