"""Whose a data directory is, and what a broker keeps in it between runs."""

import asyncio
import json

import pytest

from floodmark.config.topic import TopicConfig
from floodmark.errors import FloodmarkError
from floodmark.storage.directory import FORMAT_VERSION, STAMP_FILE, DataDirectory
from floodmark.storage.files import read_file, replace_file, write_file
from floodmark.storage.store import LogStore
from tests.support.simulated_files import files_under

KEY = (b"t" * 16, 0)


def stamp(**changes):
    fields = {"format_version": FORMAT_VERSION, "node_id": 1, "voters": [1, 2, 3], **changes}
    return json.dumps(fields).encode()


def take(host):
    return DataDirectory(host.disk, "/data", 1, [1, 2, 3])


async def test_q14_a_stamp_survives_power_loss_and_binds_the_directory_to_one_cluster(host):
    directory = take(host)
    await directory.claim()
    await directory.join("ours")
    await host.restart("total")
    directory = take(host)
    await directory.join("ours")
    with pytest.raises(FloodmarkError, match="belongs to cluster ours"):
        await directory.join("theirs")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (STAMP_FILE, stamp(node_id=2), "belongs to node 2"),
        (STAMP_FILE, stamp(voters=[1]), "keep controller.quorum.voters as it was"),
        (STAMP_FILE, stamp(format_version=FORMAT_VERSION + 1, node_id="new form"), "upgrade"),
        (STAMP_FILE, stamp()[:-5], "damaged"),
        (STAMP_FILE, b"", "damaged"),
        ("meta.properties", b"version=1", "not a Floodmark data directory"),
        ("orders-0", b"", "not a Floodmark data directory"),
    ],
)
def test_q14_another_nodes_directory_is_refused_with_nothing_touched(host, name, content, cause):
    write_file(host.disk, f"/data/{name}", content)
    with pytest.raises(FloodmarkError, match=cause):
        take(host)
    assert files_under(host.drive, "/data") == {name: content}


async def test_a_directory_is_locked_for_as_long_as_its_process_lives(host):
    await take(host).claim()
    with pytest.raises(FloodmarkError, match="locked"):
        take(host)
    await host.restart()
    assert take(host).cluster_id is None


async def test_a_replaced_file_is_old_or_new_whenever_the_power_fails(host):
    seen = set()
    for moment in range(100):
        await replace_file(host.disk, "/data/state", b"old content")
        replacing = host.tasks.start(replace_file(host.disk, "/data/state", b"new"))
        await asyncio.sleep(moment * 0.00006)
        finished = replacing.done()
        await host.restart("torn")
        seen.add((finished, read_file(host.disk, "/data/state")))
    assert seen == {(False, b"old content"), (False, b"new"), (True, b"new")}


async def recovered_store(host, power_loss=None):
    await host.restart(power_loss)
    store = LogStore(host.world, host.tasks, "/data")
    return store, await store.recover(TopicConfig())


async def test_b7_the_marker_of_a_clean_stop_is_good_for_one_start(host):
    store, first = await recovered_store(host)
    store.create("orders", KEY, TopicConfig())
    await store.stop_cleanly({KEY: 0}, epoch=0)
    store, second = await recovered_store(host, "total")
    assert list(store.logs) == [KEY]
    _, third = await recovered_store(host, "total")
    assert (first, second, third) == (-1, 0, -1)


@pytest.mark.parametrize("name", ["../escape", "a/b", "/root", ""])
async def test_no_topic_name_leads_out_of_the_directory(host, name):
    store, _ = await recovered_store(host)
    with pytest.raises(FloodmarkError, match="invalid"):
        store.create(name, KEY, TopicConfig())
    assert files_under(host.drive, "/") == {}


async def test_a_deleted_log_does_not_come_back_after_power_loss(host):
    store, _ = await recovered_store(host)
    await store.create("orders", KEY, TopicConfig()).flush()
    store.delete([KEY])
    store, _ = await recovered_store(host, "total")
    await asyncio.sleep(1)
    assert (store.logs, host.disk.names("/data")) == ({}, [])
