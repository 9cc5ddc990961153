"""The console answers only its own page, and only `up` lets it break brokers."""

import json

import pytest

from floodmark.console.server import serve_console
from tests.support.commands import finish, living, reserve_ports_for_up, started, up
from tests.support.operator import fetch_page, within


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.test"},
        {"Host": "127.0.0.1.example.test"},
        {"Origin": "http://example.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
)
def test_a_foreign_request_is_refused(rig, headers):
    with serve_console(rig.admin, 0, rig._faults) as address:
        assert fetch_page(within(address, "api/state"), headers=headers)[0] == 403
        assert fetch_page(within(address, "api/brokers/1/kill"), "POST", headers)[0] == 403
        assert fetch_page(within(address, "api/brokers/1/kill"))[0] == 404
    assert len(rig.nodes.running()) == 3


@pytest.mark.parametrize("query", ["", "?token=", "?token=wrong", "?token=%C3%A9"])
def test_nothing_but_scripts_and_styles_is_served_without_the_token(rig, query):
    with serve_console(rig.admin, 0, rig._faults) as address:
        root = address.partition("?token=")[0]
        for path in ("", "index.html", "api/state", "api/records", "api/groups", "api/nodes"):
            assert fetch_page(f"{root}{path}{query}")[0] == 401
        assert fetch_page(f"{root}api/brokers/1/kill{query}", "POST")[0] == 401
        assert fetch_page(f"{root}main.js")[0] == 200
    assert len(rig.nodes.running()) == 3


def test_the_command_serves_the_page_and_no_buttons(rig, topic):
    with started("console", "-b", rig.bootstrap_servers) as process:
        address = process.stdout.readline().split()[-1]
        assert "<title>Floodmark</title>" in fetch_page(address)[1]
        assert (
            json.loads(fetch_page(within(address, f"api/state?topic={topic}"))[1])["topic"] == topic
        )
        assert fetch_page(within(address, "api/brokers/1/kill"), "POST")[0] == 404
        assert fetch_page(within(address, "../server.py"))[0] == 404
        assert fetch_page(within(address, f"api/records?topic={topic}&offset=x"))[0] == 400
        process.terminate()
        assert finish(process)[0] == 0


def test_up_outlives_its_only_node_and_stops_the_one_that_it_restores(held, tmp_path):
    place = ("--port", reserve_ports_for_up(held), "--data-dir", tmp_path, "--brokers", 1)
    with up(*place) as (process, announced):
        console = announced["console"]
        assert fetch_page(within(console, "api/brokers/1/kill"), "POST")[0] == 200
        assert process.stderr.readline().startswith("Node 1 is down")
        assert fetch_page(within(console, "api/state"))[0] == 503
        assert fetch_page(within(console, "api/brokers/1/restore"), "POST")[0] == 200
        assert json.loads(fetch_page(within(console, "api/state"))[1])["problems"] == []
    assert process.pid not in living("sess")
