"""The operating commands need nothing that only Floodmark has."""

import json

import pytest

from benchmarks.apache_kafka import QUICK_START, ApacheKafka
from benchmarks.deployment import NODES, Deployment
from floodmark.admin.admin_client import Admin
from floodmark.console.server import serve_console
from tests.support.java import jdk
from tests.support.operating_stories import STORIES
from tests.support.operator import Operator, fetch_page, within
from tools.rig import wait_for

pytestmark = [pytest.mark.full, pytest.mark.timeout(900), pytest.mark.usefixtures("in_repository")]


def test_the_commands_and_the_console_work_on_apache_kafka(tmp_path, held, monkeypatch):
    jdk()
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    kafka = Deployment(ApacheKafka(QUICK_START), held)
    kafka.start(*NODES)
    operator = Operator(kafka.bootstrap_servers)
    wait_for(lambda: "Healthy: 3 brokers" in operator.run("status").stdout.decode(), "Kafka")
    for story in STORIES:
        story(operator, kafka.bootstrap_servers)
    with Admin(kafka.bootstrap_servers) as admin, serve_console(admin, 0) as address:
        [partition] = json.loads(fetch_page(within(address, "api/state?topic=ledger"))[1])[
            "partitions"
        ]
    assert partition["views"][str(partition["leader"])]["high_watermark"] == 8
