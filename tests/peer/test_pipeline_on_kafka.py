"""The pipeline needs nothing that only Floodmark has."""

import re

import pytest

from benchmarks.apache_kafka import run_tool
from tests.support.flights import FLIGHTS, Journey, killed_at, rows_written

pytestmark = [pytest.mark.full, pytest.mark.timeout(900)]


def test_the_flights_arrive_once_through_apache_kafka(kafka, flights, tmp_path):
    journey = Journey(kafka.bootstrap_servers, flights, tmp_path, "flights")
    killed_at("mark", journey.ingest)
    assert rows_written(journey.ingest) == FLIGHTS
    killed_at("commit", journey.sql)
    assert rows_written(journey.sql) == 0
    assert rows_written(journey.export) == FLIGHTS
    journey.check_output()

    described = run_tool(
        "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
        *("--bootstrap-server", kafka.bootstrap_servers, "--describe", "--all-groups"),
    )
    for group, topic in (("floodmark-flights_copy", "flights"), ("floodmark-out", "flights_copy")):
        assert len(re.findall(rf"{group} +{topic} +\d +(\d+) +\1 +0 ", described.stdout)) == 6
