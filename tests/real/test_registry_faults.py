"""Several registries on one cluster, while they and its brokers are killed."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException
from itertools import count
from threading import Event

from tests.support.operator import Operator
from tests.support.pipeline import messages
from tests.support.registry import Http, Refused, record, registry_process
from tools.rig import wait_for

SETTINGS = {"log.cleaner.backoff.ms": 100}


def test_no_id_is_given_twice_and_no_acknowledged_schema_is_lost(rig, held):
    instances = [held.enter_context(registry_process(rig.bootstrap_servers)) for _ in range(3)]
    acknowledged, ending = [], Event()

    def keep_registering(worker):
        for number in count():
            if ending.is_set():
                return
            schema = record(id="long") | {"doc": f"{worker} {number}"}
            with suppress(OSError, HTTPException):
                reply = Http(instances[(worker + number) % 3][1]).register("shared", schema)
                if not isinstance(reply, Refused):
                    acknowledged.append((reply, schema))

    def progress():
        goal = len(acknowledged) + 25
        wait_for(lambda: len(acknowledged) > goal, "more schemas")

    with ThreadPoolExecutor() as pool:
        workers = [pool.submit(keep_registering, each) for each in range(4)]
        try:
            for victim, fault in enumerate((rig.kill, rig.power_off)):
                progress()
                instances[victim][0].kill()
                fault(rig.leader("_schemas"))
                instances[victim] = held.enter_context(registry_process(rig.bootstrap_servers))
                progress()
                rig.heal()
        finally:
            ending.set()
        for each in workers:
            each.result()

    listed = Http(rig.schema_registry_url)("GET", "/schemas")
    stored = {each["id"]: json.loads(each["schema"]) for each in listed}
    assert [each for each in acknowledged if stored.get(each[0]) != each[1]] == []
    assert [each["version"] for each in listed] == list(range(1, len(stored) + 1))
    assert len(messages(rig.bootstrap_servers, "_schemas")) == len(stored)


def test_the_id_of_a_deleted_schema_is_not_given_again_after_compaction(rig):
    http = Http(rig.schema_registry_url)
    highest = http.register("doomed", '"int"')
    http("DELETE", "/subjects/doomed")
    http("DELETE", "/subjects/doomed?permanent=true")
    quickly = ("segment.ms=1", "min.cleanable.dirty.ratio=0", "delete.retention.ms=0")
    Operator(rig.bootstrap_servers)(
        "topics", "alter", "_schemas", *(f"--set={each}" for each in quickly)
    )

    def is_forgotten():
        http("PUT", "/config", {"compatibility": "BACKWARD"})
        return all(
            b"doomed" not in each.key() for each in messages(rig.bootstrap_servers, "_schemas")
        )

    wait_for(is_forgotten, "compaction")
    with registry_process(rig.bootstrap_servers) as (_, url):
        assert Http(url).register("later", '"long"') == highest + 1
