"""One contract for the real disk and network and for the simulated ones."""

import asyncio
import os
from contextlib import asynccontextmanager, closing
from random import Random

import pytest

from floodmark.network.client import Client, Unreachable
from floodmark.network.frames import LENGTH
from floodmark.network.headers import REQUEST_HEADER
from floodmark.network.limits import Limits
from floodmark.network.request_context import ReadyQueue
from floodmark.network.routes import route
from floodmark.network.server import Server
from floodmark.protocol import messages
from floodmark.protocol.codec import decoder
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages import api_versions, fetch, produce
from floodmark.runtime import real
from floodmark.runtime.real.disk import RealDisk
from floodmark.runtime.tasks import Signal
from floodmark.runtime.world import DiskError, FileRange
from floodmark.storage.files import read_file, write_file
from tests.support.hosts import RealHost, SimulatedHost

TIMEOUT = 60
MORE_THAN_SOCKETS_HOLD = Random(0).randbytes(2**20) * 24
RUNNERS = {"asyncio": asyncio.run, "uvloop": real.run}


@pytest.fixture(params=["simulated", *RUNNERS])
def host(request, tmp_path):
    run = RUNNERS.get(request.param)
    with closing(RealHost(tmp_path, run) if run else SimulatedHost()) as host:
        yield host


def file_holding(host, content):
    file = host.disk.open(f"{host.directory}/file")
    file.write(0, content)
    return file


def test_a_file_is_read_and_written_at_positions(host):
    file = file_holding(host, memoryview(b"abcdef"))
    file.write(2, bytearray(b"XY"))
    file.write(8, b"z")
    assert (file.size(), file.read(0, 99), file.read(99, 1)) == (9, b"abXYef\0\0z", b"")
    file.truncate(3)
    file.close()
    assert read_file(host.disk, f"{host.directory}/file") == b"abX"


def test_truncating_and_closing_make_ranges_stale_but_appending_does_not(host):
    file = file_holding(host, b"abc")
    for action in (lambda: file.truncate(2), file.close):
        handed_out = FileRange(file, 0, 2)
        file.write(3, b"d")
        assert not handed_out.stale
        action()
        assert handed_out.stale


async def test_names_are_made_renamed_and_removed(host):
    disk, inner = host.disk, f"{host.directory}/outer/inner"
    for _ in range(2):
        disk.make_directory(inner)
    for name in "cab":
        write_file(disk, f"{inner}/{name}", name.encode())
    assert disk.names(inner) == ["a", "b", "c"]
    disk.rename(f"{inner}/a", f"{inner}/b")
    for _ in range(2):
        disk.remove(f"{inner}/c")
    await disk.sync([f"{inner}/b", f"{inner}/c", inner])
    disk.sync_now(f"{inner}/c")
    assert (disk.names(inner), read_file(disk, f"{inner}/b")) == (["b"], b"a")
    for _ in range(2):
        await disk.discard(f"{host.directory}/outer")
    assert not disk.exists(inner)


def test_failures_are_disk_errors_that_name_the_path(host):
    disk, missing = host.disk, f"{host.directory}/missing"
    file_holding(host, b"")
    for attempt in (
        lambda: disk.open(f"{missing}/file"),
        lambda: disk.open(host.directory),
        lambda: disk.names(missing),
        lambda: disk.rename(missing, f"{missing}-too"),
        lambda: disk.make_directory(f"{host.directory}/file"),
    ):
        with pytest.raises(DiskError, match=host.directory):
            attempt()


def test_a_lock_is_given_once(host):
    assert [host.disk.lock(f"{host.directory}/lock") for _ in range(2)] == [True, False]


def test_the_real_disk_finishes_short_writes(tmp_path, monkeypatch):
    write = os.pwrite
    monkeypatch.setattr(os, "pwrite", lambda file, data, position: write(file, data[:3], position))
    write_file(RealDisk(), f"{tmp_path}/file", b"a longer content")
    assert (tmp_path / "file").read_bytes() == b"a longer content"


def test_the_real_disk_serves_more_files_than_it_keeps_open(tmp_path):
    disk = RealDisk(max_open_files=2)
    files = [disk.open(f"{tmp_path}/{number}") for number in range(5)]
    for number, file in enumerate(files):
        file.write(0, bytes([number]))
    assert b"".join(file.read(0, 1) for file in files) == bytes(range(5))


class Peer:
    """One end of a connection, which keeps all that it receives."""

    def __init__(self):
        self.link, self.data, self.ended, self.drains = None, bytearray(), False, 0
        self._buffer, self._changed = memoryview(bytearray(2**16)), Signal()

    def connected(self, link):
        self.link = link
        self._changed.notify()

    def receive_buffer(self):
        return self._buffer

    def received(self, count):
        self.data += self._buffer[:count]
        self._changed.notify()

    def drained(self):
        self.drains += 1
        self._changed.notify()

    def disconnected(self):
        self.ended = True
        self._changed.notify()

    async def until(self, condition):
        assert await self._changed.until(condition, TIMEOUT)


@asynccontextmanager
async def dialled(host):
    peer = Peer()
    await host.world.network.connect(host.address, peer)
    with closing(peer.link):
        yield peer


@asynccontextmanager
async def connection(host):
    far = Peer()
    with closing(await host.world.network.listen(host.address, lambda: far)):
        async with dialled(host) as near:
            await far.until(lambda: far.link)
            with closing(far.link):
                yield near, far


async def test_bytes_and_file_ranges_arrive_in_order_and_then_the_close(host):
    async with connection(host) as (near, far):
        far.link.send([b"<", FileRange(file_holding(host, b"abcdef"), 1, 3), bytearray(b">")])
        near.link.send([memoryview(b"back")])
        await far.until(lambda: far.data == b"back")
        far.link.close()
        await near.until(lambda: near.ended)
        await far.until(lambda: far.ended)
        assert near.data == b"<bcd>"


@pytest.mark.parametrize("source", ["memory", "file"])
async def test_a_reader_that_pauses_congests_the_sender_and_loses_nothing(host, source):
    data = MORE_THAN_SOCKETS_HOLD
    part = data if source == "memory" else FileRange(file_holding(host, data), 0, len(data))
    async with connection(host) as (near, far):
        near.link.set_reading(False)
        far.link.send([part, b"end"])
        assert far.link.congested
        near.link.set_reading(True)
        await near.until(lambda: len(near.data) == len(data) + 3)
        await far.until(lambda: far.drains)
        assert not far.link.congested
        assert near.data.startswith(data) and near.data.endswith(b"end")


async def test_a_range_that_goes_stale_while_queued_closes_the_connection(host):
    file = file_holding(host, b"old")
    async with connection(host) as (near, far):
        far.link.send([MORE_THAN_SOCKETS_HOLD, FileRange(file, 0, 3)])
        file.truncate(0)
        file.write(0, b"new")
        await near.until(lambda: near.ended)
        assert MORE_THAN_SOCKETS_HOLD.startswith(near.data)


async def test_a_port_is_busy_while_it_listens_and_refuses_afterwards(host):
    network = host.world.network
    with (
        closing(await network.listen(host.address, Peer)),
        pytest.raises(OSError, match="Address already in use"),
    ):
        await network.listen(host.address, Peer)
    with pytest.raises(Unreachable) as raised:
        await Client(network, host.address).request(fetch.API, fetch.FetchRequest(), TIMEOUT)
    assert raised.value.refused


class Service:
    """Answers a write with its timeout as the throttle time, once a test lets it."""

    def __init__(self):
        self.started, self.allowed, self.failures = [], set(), []
        self.changed = Signal()

    async def write(self, request, _):
        self.started.append(request.timeout_ms)
        self.changed.notify()
        await self.changed.until(lambda: request.timeout_ms in self.allowed)
        return produce.ProduceResponse(throttle_time_ms=request.timeout_ms)

    async def versions(self, *_):
        self.started.append("versions")
        return api_versions.ApiVersionsResponse()

    async def broken(self, *_):
        raise RuntimeError("a fault in a handler")

    def allow(self, *numbers):
        self.allowed.update(numbers)
        self.changed.notify()


@asynccontextmanager
async def serving(host):
    service, network = Service(), host.world.network
    server = Server(
        "PLAINTEXT", Limits(1000, 0, -1, 100, 100, {}, 0), service.failures.append, ReadyQueue()
    )
    server.open(
        [
            route(produce.API, service.write),
            route(api_versions.API, service.versions),
            route(fetch.API, service.broken),
        ]
    )
    with (
        closing(await network.listen(host.address, server.accept)),
        closing(server),
        closing(Client(network, host.address)) as client,
    ):
        yield service, client


def ask_versions(client):
    return client.request(api_versions.API, api_versions.ApiVersionsRequest(), TIMEOUT)


def write(client, number, timeout=TIMEOUT):
    return client.request(produce.API, produce.ProduceRequest(timeout_ms=number), timeout)


def request_frame(key, version, body=b""):
    content = REQUEST_HEADER.pack(key, version, 77, -1) + body
    return LENGTH.pack(len(content)) + content


async def test_writes_overlap_other_requests_wait_and_replies_keep_their_order(host):
    async with serving(host) as (service, client):
        requests = (write(client, 1), write(client, 2), ask_versions(client))
        first, second, last = map(asyncio.get_running_loop().create_task, requests)
        service.allow(2)
        assert await service.changed.until(lambda: 2 in service.started, TIMEOUT)
        await asyncio.sleep(0.02)
        assert (service.started, second.done()) == ([1, 2], False)
        service.allow(1)
        await last
        assert [first.result().throttle_time_ms, second.result().throttle_time_ms] == [1, 2]


@pytest.mark.parametrize(
    "frame",
    [
        LENGTH.pack(-1),
        LENGTH.pack(1001),
        LENGTH.pack(3) + b"abc",
        b"GET / HTTP/1.1\r\n\r\n",
        request_frame(9999, 0),
        request_frame(produce.API.key, 2),
        request_frame(produce.API.key, 3, b"\x7f"),
        request_frame(produce.API.key, 9),
    ],
    ids=["negative", "too large", "short", "http", "key", "version", "body", "no tags"],
)
async def test_a_malformed_frame_closes_that_connection_only(host, frame):
    async with serving(host) as (service, client), dialled(host) as stranger:
        pending = asyncio.get_running_loop().create_task(write(client, 1))
        assert await service.changed.until(lambda: service.started, TIMEOUT)
        stranger.link.send([frame])
        await stranger.until(lambda: stranger.ended)
        service.allow(1)
        assert (await pending).throttle_time_ms == 1
        assert (stranger.data, service.failures) == (b"", [])


async def test_api_versions_that_is_too_new_gets_version_0_and_may_be_retried(host):
    api = messages.API_VERSIONS
    async with serving(host) as (service, _), dialled(host) as peer:
        peer.link.send([request_frame(api.key, 99, b"anything"), request_frame(api.key, 0)])
        await peer.until(lambda: len(peer.data) == 20 + 14)
        reply = decoder(api, 0, False)(memoryview(bytes(peer.data)), 8)
        assert reply.error_code == ErrorCode.UNSUPPORTED_VERSION
        assert [(each.api_key, each.max_version) for each in reply.api_keys] == [(18, api.newest)]
        assert service.started == ["versions"]


async def test_a_client_connects_again_after_a_failed_handler_or_a_timeout(host):
    async with serving(host) as (service, client):
        with pytest.raises(Unreachable, match="closed") as raised:
            await client.request(fetch.API, fetch.FetchRequest(), TIMEOUT)
        assert not raised.value.refused
        assert [str(failure) for failure in service.failures] == ["a fault in a handler"]
        with pytest.raises(Unreachable, match="no reply"):
            await write(client, 1, timeout=0.02)
        assert (await ask_versions(client)).error_code == ErrorCode.NONE


@pytest.mark.parametrize("reply", [LENGTH.pack(-1), LENGTH.pack(0), LENGTH.pack(4) + b"????"])
async def test_a_client_gives_up_on_a_peer_that_speaks_another_protocol(host, reply):
    peer, network = Peer(), host.world.network
    with closing(await network.listen(host.address, lambda: peer)):
        asking = asyncio.get_running_loop().create_task(ask_versions(Client(network, host.address)))
        await peer.until(lambda: peer.data)
        peer.link.send([reply])
        with pytest.raises(Unreachable, match="not in Kafka's protocol"):
            await asking
        await peer.until(lambda: peer.ended)
