"""Programs in Java, on Apache Kafka's client library."""

import os
import subprocess
from functools import cache
from pathlib import Path

import pytest

from benchmarks.apache_kafka import QUICK_START, VERSION
from floodmark.errors import FloodmarkError
from floodmark.pipeline.spark.jars import resolve
from floodmark.pipeline.spark.java import find_java


@cache
def jdk():
    """Return `java`. Without a JDK the test is skipped, except in CI, where that would hide it."""
    try:
        java = find_java()
        if java.with_name("javac").exists():
            return java
        reason = f"{java} has no compiler beside it"
    except FloodmarkError as error:
        reason = str(error)
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    return give_up(f"this test needs a JDK: {reason}")


def run_java(source: Path, *arguments, standard_input="", jars=None):
    java = jdk()
    jars = os.pathsep.join(map(str, jars or resolve([f"org.apache.kafka:kafka-clients:{VERSION}"])))
    command = [java, *QUICK_START, "-cp", jars, source, *arguments]
    done = subprocess.run(command, input=standard_input, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout
