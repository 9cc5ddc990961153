"""The console answers only its own page, and only `up` lets it break brokers."""

import asyncio

import pytest

from floodmark.console.cache import Cache
from floodmark.console.server import serve_console
from tests.support.commands import finish, living, reserve_ports_for_up, started, up
from tests.support.operator import ask_console, fetch_page, within
from tools.rig import wait_for

KILL = {"broker": 1, "action": "kill"}


@pytest.fixture(scope="module")
def console(rig):
    with serve_console(rig.admin, 0, rig._faults) as address:
        yield address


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
def test_a_foreign_request_is_refused(rig, console, headers):
    assert fetch_page(within(console, "api/cluster"), headers=headers)[0] == 403
    assert fetch_page(within(console, "api/fault"), KILL, headers)[0] == 403
    assert fetch_page(within(console, "api/fault?broker=1&action=kill"))[0] == 404
    assert len(rig.nodes.running()) == 3


@pytest.mark.parametrize("query", ["", "?token=", "?token=wrong", "?token=%C3%A9"])
def test_nothing_but_scripts_and_styles_is_served_without_the_token(rig, console, query):
    root = console.partition("?token=")[0]
    for path in ("", "index.html", "api/cluster", "api/record", "api/groups", "api/setup"):
        assert fetch_page(f"{root}{path}{query}")[0] == 401
    assert fetch_page(f"{root}api/fault{query}", KILL)[0] == 401
    assert fetch_page(f"{root}views/topic.js")[0] == 200
    assert len(rig.nodes.running()) == 3


def test_the_command_serves_the_page_and_no_buttons(rig, topic):
    with started("console", "-b", rig.bootstrap_servers) as process:
        address = process.stdout.readline().split()[-1]
        assert "<title>Floodmark</title>" in fetch_page(address)[1]
        assert ask_console(address, f"topic?topic={topic}")["partitions"][0]["topic"] == topic
        assert fetch_page(within(address, "api/fault"), KILL)[0] == 404
        assert fetch_page(within(address, "../server.py"))[0] == 404
        assert (
            fetch_page(within(address, f"api/record?topic={topic}&partition=0&offset=x"))[0] == 400
        )
        process.terminate()
        assert finish(process) == (0, "", "")


def test_a_read_only_console_changes_nothing(rig, topic):
    changes = {
        "create-topic": {"name": "unwanted"},
        "write": {"topic": topic, "value": "unwanted"},
        "reset": {"group": "any", "changes": []},
        "fault": KILL,
    }
    with serve_console(rig.admin, 0, rig._faults, read_only=True) as address:
        for name, body in changes.items():
            assert fetch_page(within(address, f"api/{name}"), body) == (
                403,
                "this console is read-only",
            )
        assert ask_console(address, "search", {"topic": topic})["records"] == []
    assert rig.admin.describe_topic("unwanted") is None


def test_many_pages_cause_one_reading_and_a_slow_one_leaves_them_the_last(monkeypatch):
    now, readings = [100.0], []
    monkeypatch.setattr("floodmark.console.cache.monotonic", lambda: now[0])
    monkeypatch.setattr("floodmark.console.cache.PATIENCE", 0)

    async def watch():
        cache, is_answered = Cache(), asyncio.Event()

        async def read():
            readings.append(now[0])
            await is_answered.wait()
            return len(readings)

        async def ten_pages():
            found = await asyncio.gather(*(cache.get("key", 1, read) for _ in range(10)))
            return {(each.value, each.age) for each in found}

        is_answered.set()
        assert await ten_pages() == {(1, 0)}
        now[0] = 100.5
        assert await ten_pages() == {(1, 0.5)}
        now[0] = 103
        is_answered.clear()
        assert await ten_pages() == {(1, 3)}
        await cache.close()

    asyncio.run(watch())
    assert readings == [100, 103]


def test_a_reading_from_before_a_change_is_not_shown_after_it():
    async def change():
        cache, state, has_read = Cache(), ["old"], asyncio.Event()

        async def read():
            seen = state[0]
            has_read.set()
            if seen == "old":
                await asyncio.Event().wait()
            return seen

        slow = asyncio.create_task(cache.get("key", 1000, read))
        await has_read.wait()
        state[0] = "new"
        cache.forget()
        assert (await asyncio.wait_for(cache.get("key", 1000, read), 30)).value == "new"
        slow.cancel()
        await cache.close()

    asyncio.run(change())


def test_up_outlives_its_only_node_and_stops_the_one_that_it_restores(held, tmp_path):
    place = ("--port", reserve_ports_for_up(held), "--data-dir", tmp_path, "--brokers", 1)
    with up(*place) as (process, announced):
        console = announced["console"]
        ask_console(console, "fault", KILL)
        assert process.stderr.readline().startswith("Node 1 is down")
        assert fetch_page(within(console, "api/cluster"))[0] == 503
        ask_console(console, "fault", KILL | {"action": "restore"})
        wait_for(lambda: ask_console(console, "cluster")["problems"] == [], "health")
    assert process.pid not in living("sess")
