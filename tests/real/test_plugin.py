"""The pytest plugin, in a pytest of its own."""

import re
import sys

import pytest

from tests.support.commands import run


@pytest.fixture
def run_tests(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))

    def run_tests(source, *options):
        (tmp_path / "test_user.py").write_text(source)
        status, output, _ = run(
            "--strict-markers", *options, program=(sys.executable, "-m", "pytest")
        )
        assert not list(scratch.glob("floodmark-*"))
        return status, output

    return run_tests


def test_it_costs_nothing_until_it_is_used(run_tests):
    source = """
import sys
def test_modules():
    loaded = {name for name in sys.modules if name.startswith("floodmark")}
    assert "floodmark.testing.plugin" in loaded and len(loaded) <= 4, loaded
"""
    status, output = run_tests(source)
    assert status == 0, output


def test_a_marker_shapes_each_cluster_under_xdist(run_tests):
    source = """
import pytest
from confluent_kafka import Producer

@pytest.mark.parametrize("twin", [1, 2])
@pytest.mark.kafka_cluster(brokers=2, controllers=1, settings={"num.partitions": 5})
def test_shape(kafka_cluster, twin):
    found = Producer(kafka_cluster.producer_settings).list_topics("made", timeout=30)
    assert (len(found.brokers), len(found.topics["made"].partitions)) == (2, 5)
"""
    status, output = run_tests(source, "-n", 2)
    assert status == 0 and "2 passed" in output, output


def test_a_failure_shows_the_timeline(run_tests):
    source = """
def test_fails(kafka_cluster):
    kafka_cluster.create_topic("orders")
    kafka_cluster.kill(kafka_cluster.leader("orders"))
    kafka_cluster.pause(kafka_cluster.leader("orders"))
    assert False
"""
    status, output = run_tests(source)
    assert status == 1
    assert re.search(r"timeline.*>>> kill.*orders-0: Broker . left the ISR", output, re.DOTALL)
