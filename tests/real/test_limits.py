"""Past each limit comes a refusal, from a node whose memory is capped, and others go on."""

import resource
import socket
import ssl
from contextlib import suppress
from random import Random

import cramjam
import pytest

from floodmark.protocol import messages
from floodmark.protocol.codec import MAX_ELEMENTS, fields_of
from floodmark.protocol.compression import MAX_DECOMPRESSED_BYTES, Codec
from floodmark.protocol.errors import ErrorCode
from tests.support import access_cases
from tests.support.access_cases import codes_in, logged_in
from tests.support.batches import altered
from tests.support.generated import APIS, generate
from tests.support.messages import build
from tests.support.secured import Authority, sasl_ssl_nodes
from tests.support.wire import (
    Connection,
    batch,
    fetch_request,
    framed,
    metadata_request,
    produce_request,
    request_header,
    to_leader,
)
from tools.rig import Rig, wait_for

pytestmark = pytest.mark.timeout(90)

MEBIBYTE = 2**20
MEMORY_CAP = 700 * MEBIBYTE
REFUSED = {ErrorCode.POLICY_VIOLATION}
SMALL = {
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.min.isr": 1,
}


class Node:
    def __init__(self, held, settings):
        self._held, self.rig = held, held.enter_context(Rig(1, 1, settings=SMALL | settings))
        self.address = self.rig.addresses[1]
        if hasattr(resource, "prlimit"):
            resource.prlimit(self.rig.process_id(1), resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
        self.rig.create_topic("orders")

    def connect(self):
        return self._held.enter_context(Connection(self.address))

    @property
    def log(self):
        return self.rig.nodes.processes[1].log.read_text()


@pytest.fixture
def start(held):
    nodes = []
    yield lambda settings=None: nodes.append(Node(held, settings or {})) or nodes[0]
    assert "Traceback" not in nodes[0].log
    assert nodes[0].rig.admin.offsets("orders")


def ask(connection, api, version=None, **fields):
    return codes_in(connection.ask(api, build(api.request, **fields), version))


def test_a_request_is_smaller_before_authentication(start):
    node = start(access_cases.SETTINGS)
    (stranger := node.connect()).socket.sendall((MEBIBYTE).to_bytes(4))
    assert stranger.is_closed_without_a_reply() and "outside 0 to 524288" in node.log
    with logged_in(node.address, "admin") as user:
        assert user.produce("orders", batch(bytes(1_000_000))).error_code == 0
        user.socket.sendall((100 * MEBIBYTE + 1).to_bytes(4))
        assert user.is_closed_without_a_reply()


@pytest.mark.full
def test_a_stranger_who_stays_silent_is_sent_away(start, tmp_path):
    authority = Authority(tmp_path)
    node = start(sasl_ssl_nodes(authority))
    before_tls, context = node.connect(), ssl.create_default_context(cafile=authority.path)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    with context.wrap_socket(
        socket.create_connection(node.address), server_hostname="127.0.0.1"
    ) as before_login:
        assert before_tls.is_closed_without_a_reply()
        with suppress(ConnectionError, ssl.SSLEOFError):
            assert before_login.recv(1) == b""
    assert "did not log in in time" in node.log


@pytest.mark.parametrize(
    ("header", "element"),
    [
        (request_header(3, 1) + (20_000_000).to_bytes(4), b"\0\0"),
        (request_header(3, 9) + b"\x80\xda\xc4\x09", b"\0\0"),
        (request_header(3, 9, flexible=True) + b"\1\0\0\0\x80\xda\xc4\x09", b"\7\0"),
    ],
    ids=["an array", "a header's tags", "a message's tags"],
)
def test_millions_of_tiny_elements_are_refused(start, header, element):
    node = start()
    (offender := node.connect()).socket.sendall(framed(header + element * 20_000_000))
    assert offender.is_closed_without_a_reply() and " has over " in node.log


def test_one_thing_asked_for_again_and_again_is_not_answered_as_often(start):
    node = start()
    asked = [{"resource_type": 4, "resource_name": "1", "configuration_keys": None}] * MAX_ELEMENTS
    reply = node.connect().ask(
        messages.DESCRIBE_CONFIGS, build(messages.DESCRIBE_CONFIGS.request, resources=asked)
    )
    assert len(reply.results) == 1


def test_a_batch_that_decompresses_to_too_much(start):
    bomb = bytes(cramjam.zstd.compress(bytes(MAX_DECOMPRESSED_BYTES + 1)))
    refused = (
        start()
        .connect()
        .produce("orders", bytes(altered(memoryview(batch(b"")), bomb, attributes=Codec.ZSTD)))
    )
    assert refused.error_code == ErrorCode.MESSAGE_TOO_LARGE


@pytest.mark.parametrize("setting", ["max.connections", "max.connections.per.ip"])
def test_connections(start, setting):
    node = start({setting: 10})
    connections = [node.connect() for _ in range(11)]
    assert connections[-1].is_closed_without_a_reply() and setting in node.log
    assert connections[0].produce("orders", batch(b"x")).error_code == 0
    for each in connections[1:]:
        each.__exit__()

    def is_served():
        with Connection(node.address) as late, suppress(AssertionError, ConnectionError):
            return late.describe("orders")

    wait_for(is_served, "a place")


def test_an_idle_connection_is_closed_but_not_one_that_waits(start):
    node = start({"connections.max.idle.ms": 400})
    idle, waiting = node.connect(), node.connect()
    assert not codes_in(
        waiting.ask(messages.FETCH, fetch_request("orders", min_bytes=1, max_wait_ms=1500), 12)
    )
    assert idle.is_closed_without_a_reply()


def test_unfinished_requests_cannot_fill_the_memory(start):
    node = start({"queued.max.request.bytes": 128 * MEBIBYTE})
    bystander, most_of_one = node.connect(), (50 * MEBIBYTE).to_bytes(4) + bytes(40 * MEBIBYTE)
    for _ in range(25):
        with suppress(ConnectionError):
            node.connect().socket.sendall(most_of_one)
        assert bystander.produce("orders", batch(bytes(100_000))).error_code == 0
    assert "queued.max.request.bytes" in node.log


def test_unread_replies_cannot_fill_the_memory(start):
    node = start({"queued.max.request.bytes": 4 * MEBIBYTE, "socket.request.max.bytes": MEBIBYTE})
    for _ in range(300):
        offender = node.connect()
        offender.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        offender.socket.settimeout(0.2)
        with suppress(ConnectionError, TimeoutError):
            for _ in range(10):
                offender.send(
                    messages.METADATA,
                    metadata_request(*(f"{each:0240}" for each in range(3000))),
                    12,
                )
        if "queued.max.request.bytes" in node.log:
            break
    assert "queued.max.request.bytes" in node.log
    assert node.connect().produce("orders", batch(b"x")).error_code == 0


def test_partitions(start):
    connection = start({"max.partitions": 5}).connect()
    wanted = {"name": "more", "replication_factor": 1}
    assert (
        ask(connection, messages.CREATE_TOPICS, topics=[wanted | {"num_partitions": 5}]) == REFUSED
    )
    assert not ask(connection, messages.CREATE_TOPICS, topics=[wanted | {"num_partitions": 4}])
    assert (
        ask(
            connection,
            messages.CREATE_PARTITIONS,
            topics=[{"name": "orders", "count": 2, "assignments": None}],
        )
        == REFUSED
    )


def test_groups_and_transactional_ids(start):
    connection = start(
        {"max.groups.per.partition": 2, "max.transactional.ids.per.partition": 1}
    ).connect()
    access_cases.prepare(connection)
    offsets = [{"name": "orders", "partitions": [{"partition_index": 0}]}]
    assert [
        ask(connection, messages.OFFSET_COMMIT, 8, group_id=each, topics=offsets) for each in "aba"
    ] == [set(), REFUSED, set()]
    assert ask(connection, messages.JOIN_GROUP, group_id="c", session_timeout_ms=9000) == REFUSED
    assert [
        ask(
            connection,
            messages.INIT_PRODUCER_ID,
            transactional_id=each,
            transaction_timeout_ms=9000,
        )
        for each in "aba"
    ] == [set(), REFUSED, set()]


def test_producers(start):
    connection = start({"max.producers.per.partition": 2}).connect()
    writes = [(1, 0), (2, 0), (3, 0), (1, 1), (-1, -1)]
    batches = [
        batch(b"x", producer_id=each, producer_epoch=0, base_sequence=sequence)
        for each, sequence in writes
    ]
    assert [connection.produce("orders", each).error_code for each in batches] == [
        0,
        0,
        *REFUSED,
        0,
        0,
    ]


def test_sessions_and_their_partitions(start):
    connection = start({"max.incremental.fetch.session.cache.slots": 2}).connect()
    opened = [
        connection.ask(messages.FETCH, fetch_request("orders", session_epoch=0), 12)
        for _ in range(3)
    ]
    assert [bool(each.session_id) for each in opened] == [True, True, False]
    strange = [{"topic": "none", "partitions": [{"partition": each} for each in range(1001)]}]
    grown = ask(
        connection,
        messages.FETCH,
        12,
        session_id=opened[0].session_id,
        session_epoch=1,
        topics=strange,
    )
    assert grown == {ErrorCode.FETCH_SESSION_ID_NOT_FOUND}
    whole = connection.ask(
        messages.FETCH,
        build(
            messages.FETCH.request,
            session_epoch=0,
            topics=strange * 2 + [strange[0] | {"topic": "x"}],
        ),
        12,
    )
    assert whole.session_id == 0 and len(whole.responses) == 2


def aimed(message, random):
    """Give random requests a chance to name something that exists."""
    for each in fields_of(type(message)):
        value = getattr(message, each.name)
        if each.nested:
            for part in value if isinstance(value, list | tuple) else filter(None, [value]):
                aimed(part, random)
        elif random.random() < 0.7 and type(value) in (str, int):
            setattr(
                message,
                each.name,
                "target" if isinstance(value, str) else random.choice([0, 0, 1, 2]),
            )
    return message


@pytest.mark.parametrize(
    "settings",
    [{}, access_cases.AUTHORIZER | {"super.users": "User:ANONYMOUS"}],
    ids=["open", "guarded"],
)
def test_random_requests_break_no_handler(start, settings):
    node, random = start(settings), Random(1)
    access_cases.prepare(admin := node.connect())
    node.rig.create_topic("target")
    offered = admin.offered_versions()
    # These would rightly take away what the rest of the test needs.
    spared = (messages.UNREGISTER_BROKER, messages.DELETE_TOPICS)
    apis = [each for each in APIS if each.key in offered and each not in spared]
    answered = set()
    for _ in range(5000):
        version = random.randint((api := random.choice(apis)).oldest, api.newest)
        with Connection(node.address) as connection:
            connection.socket.settimeout(0.02)
            connection.send(api, aimed(generate(api.request, version, random), random), version)
            with suppress(TimeoutError):
                if not connection.has_ended():
                    answered.add(api)
    assert answered == set(apis)
    assert "request failed" not in node.log
    assert admin.produce("orders", batch(b"x")).error_code == 0


def test_writes_that_wait_for_a_follower_keep_no_buffers(held):
    settings = {"broker.session.timeout.ms": 60_000, "message.max.bytes": 50 * MEBIBYTE}
    rig = held.enter_context(Rig(2, 1, settings=settings))
    rig.create_topic("orders")
    if hasattr(resource, "prlimit"):
        resource.prlimit(rig.process_id(1), resource.RLIMIT_DATA, (MEMORY_CAP // 2,) * 2)
    rig.pause(2)
    connection = held.enter_context(Connection(rig.addresses[1]))
    large = batch(bytes(17 * MEBIBYTE))
    for count in range(1, 21):
        connection.send(messages.PRODUCE, produce_request("orders", large), 12)
        wait_for(
            lambda count=count: rig.segments(1, "orders")[0].stat().st_size == count * len(large),
            "the write",
            20,
        )


def test_a_host_with_an_override_has_its_own_limit_and_a_segment_its_room_in_advance(held):
    settings = {"max.connections.per.ip": 0, "max.connections.per.ip.overrides": "localhost:500"}
    rig = held.enter_context(Rig(1, 1, settings=settings | {"socket.request.max.bytes": 2**30}))
    with socket.create_connection(rig.addresses[1], source_address=("127.0.0.2", 0)) as other:
        assert other.recv(1) == b""
    rig.admin.create_topic("roomy", settings={"preallocate": "true", "segment.bytes": str(2**22)})
    with to_leader(rig, "roomy") as leader:
        assert not leader.produce("roomy", batch(b"x")).error_code
    [found] = (each.stat() for each in rig.segments(1, "roomy"))
    assert found.st_size < 100 and 512 * found.st_blocks >= 2**22
