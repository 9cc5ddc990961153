"""Each request is refused without each right that it needs, and then changes nothing."""

import pkgutil

import pytest

from floodmark.config.endpoints import parse_voters
from floodmark.node import apis
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.routes import BROKER_APIS
from floodmark.protocol import messages, private
from floodmark.protocol.acls import Permission
from floodmark.protocol.errors import ErrorCode
from tests.support.access_cases import (
    NAME,
    SETTINGS,
    UNREFUSED,
    cases,
    codes_in,
    grant,
    logged_in,
    prepare,
    try_rights,
)
from tests.support.messages import build
from tests.support.wire import (
    Connection,
    batch,
    fetch_request,
    framed,
    metadata_request,
    produce_request,
)
from tools.rig import Rig


@pytest.fixture
def rig():
    with Rig(1, 1, settings=SETTINGS) as running:
        yield running
        assert "Traceback" not in running.nodes.processes[1].log.read_text()


@pytest.fixture
def log_in(rig, held):
    return lambda user: held.enter_context(logged_in(rig.addresses[1], user))


def test_every_handler_declares_what_it_needs_and_has_a_case():
    served = {each.api for each in BROKER_APIS} | {private.PROBE}
    assert {each.api for each in cases(bytes(16))} | UNREFUSED == served
    files = {each.name for each in pkgutil.iter_modules(apis.__path__)}
    listed = {each.handle.__module__.rpartition(".")[2] for each in BROKER_APIS}
    assert files - listed == {"api_versions", "probe", "chain", "common"}
    with pytest.raises(TypeError, match="authorize"):
        ApiHandler(api=messages.VOTE, handle=BROKER_APIS[0].handle)


def test_each_missing_right_gets_kafkas_error_and_changes_nothing(rig, log_in):
    logs = []

    def note_the_logs():
        logs.append({each: each.stat().st_size for each in rig.directory(1).rglob("*.log")})

    assert try_rights(rig.addresses[1], cases(prepare(log_in("admin"))), note_the_logs) == []
    note_the_logs()
    assert logs[0] == logs[1] != logs[2]


def test_a_voter_serves_only_nodes(rig, log_in):
    grant(log_in("admin"), {"user0": [("cluster", "alter"), ("topic", "all")]})
    [voter] = parse_voters(rig.nodes.settings[1]["controller.quorum.voters"])
    with logged_in(voter.address, "user0") as connection:
        offered = connection.offered_versions().keys() - {17, 18, 36}
    apis = [
        each
        for module in (messages, private)
        for each in vars(module).values()
        if hasattr(each, "key")
    ]
    served = [
        each
        for each in apis
        if each.key in offered or each in (private.VOTER_EPOCH, private.REPORT_LOGS)
    ]
    assert len(served) > 20
    for api in served:
        with logged_in(voter.address, "user0") as connection:
            sent = connection.send(api, api.request(), api.newest)
            assert connection.has_ended() or codes_in(connection.receive(*sent)) == {
                ErrorCode.CLUSTER_AUTHORIZATION_FAILED
            }


def test_a_client_cannot_move_the_high_watermark_as_a_follower(held):
    lenient = {"broker.session.timeout.ms": 60_000}
    rig = held.enter_context(Rig(2, 1, settings=SETTINGS | lenient))
    rig.create_topic(NAME)
    assert rig.leader(NAME) == 1
    admin, user = (
        held.enter_context(logged_in(rig.addresses[1], each)) for each in ("admin", "user0")
    )
    grant(admin, {"user0": [("topic", "all")]})
    rig.pause(2)
    assert not codes_in(user.ask(messages.PRODUCE, produce_request(NAME, batch(b"x"), acks=1), 12))
    posing = fetch_request(NAME, 1, topic_id=admin.describe(NAME).topic_id)
    posing.replica_state = messages.fetch.ReplicaState(replica_id=2, replica_epoch=10**6)
    assert codes_in(user.ask(messages.FETCH, posing)) == {ErrorCode.TOPIC_AUTHORIZATION_FAILED}
    assert admin.fetch(NAME).high_watermark == 0
    admin.ask(messages.FETCH, posing)
    assert admin.fetch(NAME).high_watermark == 1


def test_a_denial_reaches_a_fetch_session_that_is_open(log_in):
    admin, user = log_in("admin"), log_in("user0")
    prepare(admin)
    grant(admin, {"user0": [("topic", "read")]})
    session = user.ask(messages.FETCH, fetch_request(NAME, session_epoch=0), 12).session_id
    grant(admin, {"user0": [("topic", "read")]}, NAME, Permission.DENY)
    admin.produce(NAME, batch(b"private"))
    reply = user.ask(
        messages.FETCH, messages.FETCH.request(session_id=session, session_epoch=1), 12
    )
    [answer] = reply.responses[0].partitions
    assert (answer.error_code, bytes(answer.records)) == (ErrorCode.TOPIC_AUTHORIZATION_FAILED, b"")


def test_listings_and_patterns_find_only_what_the_user_may_see(rig, log_in):
    admin, user = log_in("admin"), log_in("user0")
    prepare(admin)
    admin.ask(
        messages.INIT_PRODUCER_ID,
        messages.INIT_PRODUCER_ID.request(transactional_id=NAME, transaction_timeout_ms=9000),
    )
    for name in ("a-open", "b-hidden"):
        rig.create_topic(name)
    grant(admin, {"user0": [("topic", "read"), ("group", "read")]}, "a-open")

    everything = messages.METADATA.request(topics=None, include_topic_authorized_operations=True)
    assert [
        (each.name, each.topic_authorized_operations)
        for each in user.ask(messages.METADATA, everything).topics
    ] == [("a-open", 1 << 3 | 1 << 8)]
    assert [
        each.name
        for each in user.ask(messages.METADATA, metadata_request("b-hidden", create=True), 0).topics
    ] == ["b-hidden"]
    page = user.ask(
        messages.DESCRIBE_TOPIC_PARTITIONS,
        messages.DESCRIBE_TOPIC_PARTITIONS.request(response_partition_limit=1),
    )
    assert ([each.name for each in page.topics], page.next_cursor) == (["a-open"], None)
    for api, field in (
        (messages.LIST_GROUPS, "groups"),
        (messages.LIST_TRANSACTIONS, "transaction_states"),
    ):
        assert [len(getattr(each.ask(api, api.request()), field)) for each in (admin, user)] == [
            1,
            0,
        ]

    joining = build(
        messages.CONSUMER_GROUP_HEARTBEAT.request,
        group_id="a-open",
        member_id="m",
        rebalance_timeout_ms=9000,
        subscribed_topic_regex=".*",
        topic_partitions=[],
    )
    assigned = user.ask(messages.CONSUMER_GROUP_HEARTBEAT, joining).assignment.topic_partitions
    assert [each.topic_id for each in assigned] == [admin.describe("a-open").topic_id]


@pytest.mark.parametrize("after_the_handshake", [False, True])
def test_a_request_before_authentication_is_not_served(rig, log_in, after_the_handshake):
    with Connection(rig.addresses[1]) as connection:
        assert messages.SASL_HANDSHAKE.key in connection.offered_versions()
        if after_the_handshake:
            connection.ask(
                messages.SASL_HANDSHAKE, messages.SASL_HANDSHAKE.request(mechanism="PLAIN")
            )
        connection.send(messages.METADATA, metadata_request("sneaked", create=True), 12)
        assert connection.is_closed_without_a_reply()
    assert log_in("admin").describe("sneaked").error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION


@pytest.mark.parametrize(
    "token", [b"\0admin\0wrong", b"\0nobody\0", b"admin\0user0\0pw", b"\xff", b""]
)
def test_a_failed_login_gets_kafkas_error_and_no_second_try(rig, token):
    with Connection(rig.addresses[1]) as connection:
        connection.ask(messages.SASL_HANDSHAKE, messages.SASL_HANDSHAKE.request(mechanism="PLAIN"))
        sent = [
            connection.send(
                messages.SASL_AUTHENTICATE, messages.SASL_AUTHENTICATE.request(auth_bytes=each), 2
            )
            for each in (token, b"\0admin\0pw")
        ]
        assert connection.receive(*sent[0]).error_code == ErrorCode.SASL_AUTHENTICATION_FAILED
        assert connection.is_closed_without_a_reply()


def test_each_version_of_the_exchange_works_once(rig):
    handshake, authenticate = messages.SASL_HANDSHAKE, messages.SASL_AUTHENTICATE
    with Connection(rig.addresses[1]) as connection:
        refused = connection.ask(handshake, handshake.request(mechanism="GSSAPI"))
        assert (refused.error_code, refused.mechanisms) == (
            ErrorCode.UNSUPPORTED_SASL_MECHANISM,
            ["PLAIN"],
        )
    for version in (None, 0, 1, 2):
        with Connection(rig.addresses[1]) as connection:
            connection.ask(
                handshake, handshake.request(mechanism="PLAIN"), int(version is not None)
            )
            token = authenticate.request(auth_bytes=b"\0admin\0pw")
            if version is None:
                connection.socket.sendall(framed(token.auth_bytes))
                assert connection.read_frame() == b""
            else:
                assert not connection.ask(authenticate, token, version).error_code
            assert connection.ask(messages.METADATA, metadata_request()).brokers
            assert connection.ask(authenticate, token).error_code == ErrorCode.ILLEGAL_SASL_STATE
