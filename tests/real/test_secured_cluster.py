"""Real clients and the commands, on three nodes that use SASL_SSL for everything."""

import shutil
import socket
from pathlib import Path

import kafka
import pytest
from confluent_kafka import Consumer, KafkaError, Producer
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat

from floodmark.testing import SHORT_TIMEOUTS
from tests.support.commands import started, wait_until
from tests.support.java import run_java
from tests.support.operator import Operator
from tests.support.registry import Http, Refused, registry_process
from tests.support.secured import (
    SECRET,
    Authority,
    for_librdkafka,
    jaas,
    sasl_ssl_client,
    sasl_ssl_nodes,
    written,
)
from tools.rig import Rig, wait_for


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("secured")


@pytest.fixture(scope="module")
def authority(folder):
    return Authority(folder)


@pytest.fixture(scope="module")
def rig(authority):
    with Rig(settings=SHORT_TIMEOUTS | sasl_ssl_nodes(authority, kind="PKCS12")) as running:
        yield running
        logs = "".join(node.log.read_text() for node in running.nodes.processes.values())
        assert "Traceback" not in logs and SECRET[:6] not in logs
        assert not any(
            SECRET[:6].encode() in each.read_bytes()
            for each in running.directory(1).rglob("*.*")
            if each.is_file()
        )


@pytest.fixture(scope="module")
def operator_with(rig, folder):
    def operator_with(settings):
        path = written(folder / f"client-{len(list(folder.iterdir()))}.properties", settings)
        return Operator(rig.bootstrap_servers, "--command-config", path)

    return operator_with


@pytest.fixture(scope="module", autouse=True)
def admin(rig, authority, operator_with):
    """Also makes `ada`, who may use whatever begins with "topic-"."""
    admin = operator_with(sasl_ssl_client(authority, "admin"))
    admin("users", "set", "ada", given=SECRET + "\n")
    admin(
        "acls",
        "add",
        "ada",
        "read",
        "write",
        "--topic",
        "topic-",
        "--group",
        "topic-",
        "--prefixed",
    )
    return admin


@pytest.mark.parametrize(
    ("user", "mechanism"), [("ada", "SCRAM-SHA-256"), ("ada", "SCRAM-SHA-512"), ("admin", "PLAIN")]
)
def test_confluent_kafka_writes_megabytes_through_a_failover(
    rig, authority, topic, user, mechanism
):
    secured = for_librdkafka(authority, user, mechanism)
    producer = Producer(rig.producer_settings | secured)
    values = [bytes([each]) * 200_000 for each in range(100)]
    for number, value in enumerate(values):
        producer.produce(topic, value)
        if number == 50:
            producer.flush()
            rig.kill(rig.leader(topic))
    assert producer.flush(60) == 0
    rig.heal()
    consumer = Consumer(rig.consumer_settings | secured | {"group.id": topic, "check.crcs": True})
    consumer.subscribe([topic])
    assert [each.value() for each in consumer.consume(100, 60)] == values
    consumer.close()
    assert rig.unequal_partitions(topic) == []


def test_kafka_python(rig, authority, topic):
    secured = {
        "bootstrap_servers": rig.bootstrap_servers,
        "security_protocol": "SASL_SSL",
        "ssl_cafile": str(authority.path),
        "sasl_mechanism": "SCRAM-SHA-512",
        "sasl_plain_username": "ada",
        "sasl_plain_password": SECRET,
    }
    producer = kafka.KafkaProducer(**secured)
    producer.send(topic, b"hello").get(60)
    producer.close()
    consumer = kafka.KafkaConsumer(topic, group_id=topic, auto_offset_reset="earliest", **secured)
    assert next(consumer).value == b"hello"
    consumer.close()


def test_java_works_and_names_each_refusal(rig, authority, topic, tmp_path, admin):
    admin("users", "set", "bo", given=SECRET)
    shared = {
        "bootstrap.servers": rig.bootstrap_servers,
        "group.id": topic,
        "auto.offset.reset": "earliest",
    }
    outcomes = {
        "hello": sasl_ssl_client(authority, "ada"),
        "SaslAuthenticationException": sasl_ssl_client(authority, "ada", password="wrong"),
        "SslAuthenticationException": sasl_ssl_client(Authority(tmp_path), "ada"),
        "TopicAuthorizationException": sasl_ssl_client(authority, "bo")
        | {"enable.idempotence": "false"},
    }
    files = [written(tmp_path / name, shared | each) for name, each in outcomes.items()]
    assert run_java(Path(__file__).with_name("SecuredTrip.java"), topic, *files).split() == list(
        outcomes
    )
    assert rig.admin.offsets(topic) == [range(1)]


def test_confluent_kafka_is_told_of_a_wrong_password(rig, authority):
    errors = []
    secured = for_librdkafka(authority, "ada", password="wrong") | {"error_cb": errors.append}
    producer = Producer(rig.producer_settings | secured)
    wait_for(
        lambda: (
            producer.poll(0.05) and KafkaError._AUTHENTICATION in [each.code() for each in errors]
        ),
        "the error",
    )


def test_a_command_names_what_is_wrong_and_no_secret(rig, authority, operator_with, tmp_path):
    good = sasl_ssl_client(authority, "ada")
    for settings, status, cause in (
        (sasl_ssl_client(authority, "ada", password=SECRET + "!"), 1, "SASL_AUTHENTICATION_FAILED"),
        (sasl_ssl_client(authority, "nobody"), 1, "authentication as nobody failed"),
        (good | Authority(tmp_path, "other").trust, 1, "TLS failed"),
        (good | {"sasl.jaas.config": good["sasl.jaas.config"][:-1]}, 2, "semicolon"),
        (good | {"sasl.password": SECRET}, 2, "sasl.password is not a security setting"),
        (good | {"ssl.truststore.type": "PKCS12"}, 2, "set ssl.truststore.type=PEM"),
        ({}, 1, "check security.protocol"),
        (good, 1, "no right to describe the cluster"),
    ):
        printed = operator_with(settings)("status", status=status)
        assert cause in printed and SECRET[:6] not in printed


def test_rules_and_users_hold_until_they_are_removed(rig, authority, operator_with, admin, topic):
    admin("users", "set", "cy,=", given=SECRET)
    cy = operator_with(sasl_ssl_client(authority, "cy,="))
    assert "no right to describe topic" in cy("produce", topic, given="0\n", status=1)
    admin("acls", "add", "cy,=", "write", "--topic", topic)
    for broker in (1, 2, 3):
        rig.wipe(broker)
        rig.heal()
    cy("produce", topic, given="1\n")
    assert [each["topic"] for each in cy.json("topics", "list")] == [topic]
    assert "TOPIC_AUTHORIZATION_FAILED" in cy("consume", topic, status=1)
    assert [each["operation"] for each in admin.json("acls", "list", "cy,=")] == ["write"]
    admin("acls", "remove", "cy,=", "--yes")
    cy("produce", topic, given="2\n", status=1)
    assert {"user": "cy,=", "mechanisms": ["SCRAM-SHA-256", "SCRAM-SHA-512"]} in admin.json(
        "users", "list"
    )
    admin("users", "delete", "cy,=", "--yes")
    assert "SASL_AUTHENTICATION_FAILED" in cy("topics", "list", status=1)
    assert admin("consume", topic) == "1\n"
    assert "is healthy" in admin("explain", topic)


@pytest.mark.parametrize("change", [("delete", "--yes"), ("set",)], ids=lambda each: each[0])
def test_an_open_connection_ends_with_its_user_or_its_password(
    rig, authority, admin, topic, change
):
    admin("users", "set", "dee", given=SECRET)
    admin("acls", "add", "dee", "write", "--topic", topic)
    outcomes, errors = [], []
    producers = [
        Producer(rig.producer_settings | for_librdkafka(authority, user), error_cb=errors.append)
        for user in ("ada", "dee")
    ]

    def send(producer):
        producer.produce(topic, "x", on_delivery=lambda error, _: outcomes.append(error))

    for producer in producers:
        send(producer)
        assert producer.flush(60) == 0
    admin("users", change[0], "dee", *change[1:], given="another password")

    def is_refused():
        send(producers[1])
        producers[1].poll(0.05)
        return any(each.code() == KafkaError._AUTHENTICATION for each in errors)

    wait_for(is_refused, "the old password to be refused")
    producers[1].purge()
    send(producers[0])
    assert producers[0].flush(60) == 0 and outcomes[-1] is None


def test_whoever_changes_their_own_password_hears_that_it_worked(authority, operator_with, admin):
    admin("users", "set", "eve", given=SECRET)
    admin("acls", "add", "eve", "alter", "describe", "--cluster")
    operator_with(sasl_ssl_client(authority, "eve"))("users", "set", "eve", given="new")
    operator_with(sasl_ssl_client(authority, "eve", password="new"))("users", "list")


def test_a_user_of_the_nodes_file_cannot_be_set(admin):
    assert "change it there" in admin("users", "set", "admin", given="new", status=1)


@pytest.mark.parametrize("fault", ["a stranger's certificate", "no metadata"])
def test_one_spoilt_node_keeps_nobody_from_the_others(rig, authority, admin, tmp_path, fault):
    rig.wipe(1)
    spoilt = {"sasl.jaas.config": jaas("SCRAM", "node", "wrong")}
    if fault != "no metadata":
        spoilt = Authority(tmp_path).keystore("node")
    file = written(tmp_path / "node", rig.nodes.settings[1] | spoilt)
    with started("node", file) as process:
        wait_until(lambda: is_listening(rig.addresses[1]), process)
        assert "Broker 1 " in admin("status", status=1)
        Operator(
            rig.bootstrap_servers,
            "--command-config",
            written(tmp_path / "ada", sasl_ssl_client(authority, "ada")),
        )("topics", "list")
        if fault == "no metadata":
            alone = Operator(str(rig.addresses[1]), "--command-config", tmp_path / "ada")
            assert "password" not in alone("topics", "list", status=1)
    shutil.rmtree(rig.directory(1))
    rig.heal()


def is_listening(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0


def test_the_registry_serves_tls_and_lets_the_clusters_users_and_acls_decide(
    rig, authority, folder, admin
):
    store = authority.keystore("registry")
    pem = Path(store["ssl.keystore.location"])
    key = serialization.load_pem_private_key(pem.read_bytes(), store["ssl.key.password"].encode())
    plain = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "key.pem").write_bytes(plain)
    own = written(folder / "registry.properties", sasl_ssl_client(authority, "admin"))
    options = "--command-config", own, "--tls-cert", pem, "--tls-key", folder / "key.pem"
    admin("users", "set", "grace", given=SECRET + "\n")
    with registry_process(rig.bootstrap_servers, *options) as (_, url):
        nobody, wrong, boss, grace = (
            Http(url, login, authority.path)
            for login in (None, ("admin", "x"), ("admin", SECRET), ("grace", SECRET))
        )
        assert url.startswith("https://") and boss.register("a", '"int"') == 1
        assert nobody("GET", "/subjects") == wrong("GET", "/schemas/ids/1") == Refused(40101)
        assert grace("GET", "/schemas/ids/1") == Refused(40301)
        admin("acls", "add", "grace", "read", "--topic", "_schemas")
        wait_for(lambda: grace("GET", "/subjects") == ["a"], "the right to read")
        assert grace.register("a", '"int"') == 1
        assert grace.register("b", '"long"') == grace("DELETE", "/subjects/a") == Refused(40301)
        admin("users", "delete", "grace", "--yes")
        wait_for(lambda: grace("GET", "/subjects") == Refused(40101), "the user's end")
