"""Properties files, and the node settings in them."""

import pytest
from hypothesis import given
from hypothesis import strategies as some

from floodmark.client.properties_files import read_properties
from floodmark.cluster.providers import with_provided_values
from floodmark.config.parsing import parse_node_config
from floodmark.config.properties import format_properties, parse_properties
from floodmark.config.topic import HOUR, TopicConfig
from floodmark.errors import UsageError
from tests.fuzz.settings import SOUND
from tests.support.generated import repeatably
from tests.support.secured import AUTHORIZER, jaas

SINGLE_NODE = {
    "process.roles": "broker,controller",
    "node.id": "1",
    "controller.quorum.bootstrap.servers": "localhost:9093",
    "listeners": "PLAINTEXT://:9092,CONTROLLER://:9093",
    "advertised.listeners": "PLAINTEXT://localhost:9092,CONTROLLER://localhost:9093",
    "controller.listener.names": "CONTROLLER",
    "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL",
    "num.network.threads": "3",
}


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("a=1\nb : 2\n  c 3\nd", {"a": "1", "b": "2", "c": "3", "d": ""}),
        ("# a=1\n ! b=2\n\nc=3 # kept", {"c": "3 # kept"}),
        ("a=1\r\nb=2\rc=3", {"a": "1", "b": "2", "c": "3"}),
        ("a=1,\\\n    2,\\\r\n\t3", {"a": "1,2,3"}),
        ("a=dir\\\\\nb=2", {"a": "dir\\", "b": "2"}),
        ("# comment\\\na=1", {"a": "1"}),
        ("a\\=b\\ c=\\u00e9\\t\\x", {"a=b c": "é\tx"}),
        ("a==b:c", {"a": "=b:c"}),
        ("a=1\na=2", {"a": "2"}),
        ("a=1\\", {"a": "1"}),
    ],
)
def test_properties_are_read_as_java_reads_them(text, values):
    assert parse_properties(text) == values


TRICKY_TEXT = some.text("ab \t\n\r\f\\=:#!u0é\x85\u2028")


@repeatably
@given(some.dictionaries(TRICKY_TEXT, TRICKY_TEXT))
def test_any_properties_survive_being_written_and_read(values):
    assert parse_properties(format_properties(values)) == values


def test_a_single_node_file_in_kafkas_form_is_enough():
    config = parse_node_config(SINGLE_NODE)
    assert config.controller_quorum_bootstrap_servers == (("localhost", 9093),)
    assert [str(each) for each in config.advertised] == ["PLAINTEXT://localhost:9092"]
    assert config.ignored == ["num.network.threads"]
    assert (config.replica_lag_time_max_ms, config.broker_session_timeout_ms) == (30_000, 9000)


def test_older_names_count_only_where_the_newer_is_missing():
    config = parse_node_config({**SINGLE_NODE, "log.dir": "/old", "broker.id": "5"})
    assert (config.log_dirs, config.node_id) == ("/old", 1)


def test_voters_may_have_ipv6_addresses_and_come_in_any_order():
    config = parse_node_config({**SINGLE_NODE, "controller.quorum.voters": "2@b:1, 1@[::1]:9093"})
    assert config.controller_quorum_voters == ((1, ("::1", 9093)), (2, ("b", 1)))


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("node.id", "", "node.id is not set"),
        ("node.id", "-1", "node.id cannot be '-1'"),
        ("node.id", "1_0", "whole number"),
        ("node.id", str(2**31), "whole number"),
        ("process.roles", "zookeeper", "process.roles cannot be"),
        ("process.roles", "controller", "process.roles lacks broker"),
        ("log.dirs", "/a,/b", "exactly one directory"),
        ("auto.create.topics.enable", "yes", "true or false"),
        ("log.segment.bytes", "1", "log.segment.bytes cannot be"),
        ("listeners", "localhost:9092", "NAME://HOST:PORT"),
        ("listeners", "PLAINTEXT://:65536", "port from 1 to 65535"),
        ("listeners", "PLAINTEXT://:1,plaintext://:2", "two listeners"),
        ("listeners", "CONTROLLER://:9093", "none for the broker role"),
        ("listeners", "SSL://:9092,CONTROLLER://:9093", "needs ssl.keystore.location"),
        ("listeners", "OTHER://:9092,CONTROLLER://:9093", "missing from listener.security"),
        ("advertised.listeners", "PLAINTEXT://0.0.0.0:9092", "clients cannot connect"),
        ("advertised.listeners", "OTHER://a:1", "which listeners lacks"),
        ("inter.broker.listener.name", "CONTROLLER", "must be one of PLAINTEXT"),
        ("controller.quorum.bootstrap.servers", "", "nor controller.quorum.voters is set"),
        ("controller.quorum.voters", "2@a:1", "must be in controller.quorum.voters"),
        ("controller.quorum.voters", "1@a:1,1@b:1", "two voters"),
        ("controller.quorum.voters", "a:1", "ID@HOST:PORT"),
        ("authorizer.class.name", "Any", "the only authorizer"),
        ("listener.name.plaintext.sasl.jaas.config", "any", "security setting"),
        ("security.inter.broker.protocol", "SSL", "must be one of PLAINTEXT"),
        ("sasl.kerberos.service.name", "kafka", "security setting"),
        ("principal.builder.class", "Mine", "security setting"),
        ("super.users", "User:admin", "no effect without authorizer"),
        ("queued.max.request.bytes", "1000", "socket.request.max.bytes or more"),
        ("broker.heartbeat.interval.ms", "9000", "below broker.session.timeout.ms"),
        ("replica.fetch.wait.max.ms", "30001", "must not exceed"),
    ],
)
def test_a_wrong_setting_gives_its_cause_in_one_line(name, value, cause):
    with pytest.raises(UsageError) as raised:
        parse_node_config({**SINGLE_NODE, name: value})
    [line] = str(raised.value).splitlines()
    assert cause in line


def test_a_topics_own_setting_beats_the_brokers_and_a_finer_unit_a_coarser():
    coarse = TopicConfig().with_broker_settings({"log.roll.hours": "2"})
    fine = TopicConfig().with_broker_settings({"log.roll.ms": "5", "log.roll.hours": "2"})
    own = fine.with_topic_settings({"segment.ms": "7"})
    assert (coarse.segment_ms, fine.segment_ms, own.segment_ms) == (2 * HOUR, 5, 7)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"listener.security.protocol.map": ""}, "CONTROLLER is missing"),
        ({"listener.security.protocol.map": "OTHER:SSL"}, "CONTROLLER is missing"),
        ({"config.providers": "file"}, "security setting"),
        ({"sasl.jaas.config": jaas("SCRAM", "node", "${file:/secrets:node}")}, "reference"),
        ({"authorizer.class": "Any"}, "security setting"),
        ({"listener.names.sasl_ssl.ssl.client.auth": "required"}, "security setting"),
        ({"ssl.client.auth": "required"}, "applies to no listener"),
        (AUTHORIZER | {"super.users": "User:node,User:admin"}, "super.users takes"),
    ],
)
def test_a_slip_that_would_leave_a_node_open_stops_it(changes, cause):
    parse_node_config(SOUND)
    with pytest.raises(UsageError, match=cause):
        parse_node_config(SOUND | changes)


def test_a_file_is_read_as_java_reads_it_or_as_utf_8(tmp_path):
    (file := tmp_path / "a.properties").write_bytes(b"a=\xe9\nb=\xc3\xa9\nc=\\ud83d\\ude00\n")
    assert read_properties(str(file)) == {"a": "é", "b": "é", "c": "\U0001f600"}


def test_providers_fill_in_only_what_they_may(tmp_path, monkeypatch):
    monkeypatch.setenv("RACK", "north")
    (tmp_path / "secret").write_text("hidden")
    package = "org.apache.kafka.common.config.provider"
    providers = {
        "config.providers": "env,dir",
        "config.providers.env.class": f"{package}.EnvVarConfigProvider",
        "config.providers.env.param.allowlist.pattern": "RACK",
        "config.providers.dir.class": f"{package}.DirectoryConfigProvider",
        "config.providers.dir.param.allowed.paths": str(tmp_path),
    }
    given = {"a": f"${{env:RACK}}-${{dir:{tmp_path}:secret}}", "b": "${other:x}"}
    assert with_provided_values(providers | given) == {"a": "north-hidden", "b": "${other:x}"}
    for reference in (
        "${env:PATH}",
        f"${{dir:{tmp_path}:missing}}",
        f"${{dir:{tmp_path}:{__file__}}}",
    ):
        with pytest.raises(UsageError, match="has no value"):
            with_provided_values(providers | {"a": reference})


def test_a_controller_needs_no_login_for_the_brokers():
    settings = SINGLE_NODE | {
        "process.roles": "controller",
        "listeners": "CONTROLLER://:9093",
        "advertised.listeners": "",
    }
    secured = {
        "inter.broker.listener.name": "SASL_SSL",
        "listener.security.protocol.map": "CONTROLLER:PLAINTEXT",
    }
    assert not parse_node_config(settings | secured).reaches_brokers
