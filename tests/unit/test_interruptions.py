"""A job that follows its source ends well at SIGTERM, wherever that finds it."""

import sys

import pytest

from tests.support.commands import run

JOB = """
import signal, threading, weakref
from floodmark.cli.spark_job import running_job

def turned_into_another_error():
    try:
        signal.raise_signal(signal.SIGTERM)
    finally:
        raise ConnectionError

def dropped_in_a_finalizer():
    weakref.finalize(set(), signal.raise_signal, signal.SIGTERM)
    threading.Event().wait()

with running_job(until_interrupted=True):
    {}()
print("ended")
"""


@pytest.mark.parametrize("fate", ["turned_into_another_error", "dropped_in_a_finalizer"])
def test_the_interruption_gets_through(fate):
    assert run("-c", JOB.format(fate), program=[sys.executable]) == (0, "ended\n", "")
