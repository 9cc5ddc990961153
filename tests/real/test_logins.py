"""Tokens, logins that end, and certificates that are renewed."""

import json
import ssl
import time
from socket import create_connection

import jwt
import pytest
from confluent_kafka import Producer
from cryptography.hazmat.primitives.asymmetric import ec

from floodmark.admin.admin_client import Admin
from floodmark.config.client import parse_client_security
from floodmark.protocol import messages
from floodmark.protocol.errors import ErrorCode
from tests.support.secured import SECRET, Authority, jaas, sasl_ssl_nodes
from tests.support.wire import Connection, metadata_request
from tools.rig import Rig, wait_for

KEYS = {name: ec.generate_private_key(ec.SECP256R1()) for name in ("old", "new", "forged")}
LIFETIME = 1.0
UNUSABLE_KEYS = [{"kty": "oct"}, {"kty": "RSA", "alg": "none"}, {"kty": "EC", "alg": ["x"]}, 7]


def publish(file, *names):
    keys = [
        jwt.algorithms.ECAlgorithm.to_jwk(KEYS[each].public_key(), True) | {"kid": each}
        for each in names
    ]
    file.write_text(json.dumps({"keys": [*UNUSABLE_KEYS, *keys]}))


def token(key="old", signer=None, **changes):
    claims = {"sub": "ada", "aud": "floodmark", "iss": "issuer", "exp": time.time() + 600} | changes
    claims = {name: value for name, value in claims.items() if value is not None}
    return jwt.encode(claims, KEYS[signer or key], "ES256", {"kid": key})


@pytest.fixture(scope="module")
def key_file(tmp_path_factory):
    publish(file := tmp_path_factory.mktemp("issuer") / "keys.json", "old")
    return file


@pytest.fixture(scope="module")
def rig(key_file):
    (secrets := key_file.with_name("secrets.properties")).write_bytes(
        f"node={SECRET}".encode("latin-1")
    )
    settings = {
        "security.inter.broker.protocol": "SASL_PLAINTEXT",
        "sasl.enabled.mechanisms": "SCRAM-SHA-256,OAUTHBEARER",
        "sasl.mechanism.inter.broker.protocol": "SCRAM-SHA-256",
        "config.providers": "file",
        "config.providers.file.class": "org.apache.kafka.common.config.provider.FileConfigProvider",
        "sasl.jaas.config": jaas("SCRAM", "node", f"${{file:{secrets}:node}}"),
        "listener.name.sasl_plaintext.scram-sha-256.connections.max.reauth.ms": round(
            1000 * LIFETIME
        ),
        "listener.name.controller.connections.max.reauth.ms": round(1000 * LIFETIME),
        "sasl.oauthbearer.jwks.endpoint.url": key_file.as_uri(),
        "sasl.oauthbearer.jwks.endpoint.refresh.ms": 200,
        "sasl.oauthbearer.expected.audience": "floodmark",
        "sasl.oauthbearer.expected.issuer": "issuer",
    }
    with Rig(2, 1, settings=settings) as running:
        yield running
        for log in (node.log.read_text() for node in running.nodes.processes.values()):
            assert "Traceback" not in log and SECRET not in log


def log_in(connection, text):
    """Return the last reply."""
    connection.ask(
        messages.SASL_HANDSHAKE, messages.SASL_HANDSHAKE.request(mechanism="OAUTHBEARER")
    )
    for step in (f"n,,\1auth=Bearer {text}\1\1", "\1"):
        reply = connection.ask(
            messages.SASL_AUTHENTICATE, messages.SASL_AUTHENTICATE.request(auth_bytes=step.encode())
        )
        if not reply.auth_bytes:
            break
    return reply


@pytest.mark.parametrize(
    "wrong",
    [
        lambda: token(signer="forged"),
        lambda: token(aud="another"),
        lambda: token(aud=None),
        lambda: token(iss="another"),
        lambda: token(exp=time.time() - 60),
        lambda: token(exp=None),
        lambda: token(sub=None),
        lambda: jwt.encode(
            {"sub": "ada", "aud": "floodmark", "iss": "issuer", "exp": time.time() + 60},
            None,
            "none",
        ),
        lambda: "nonsense",
    ],
)
def test_a_wrong_token_is_refused(rig, wrong):
    with Connection(rig.addresses[1]) as connection:
        assert log_in(connection, wrong()).error_code == ErrorCode.SASL_AUTHENTICATION_FAILED
        assert connection.is_closed_without_a_reply()


def test_a_first_message_of_many_fields_is_refused(rig):
    with Connection(rig.addresses[1]) as connection:
        reply = log_in(connection, "x\1auth=Bearer " * 30_000 + token())
        assert reply.error_code == ErrorCode.SASL_AUTHENTICATION_FAILED


def test_a_new_key_is_learnt_and_a_login_ends_with_its_token(rig, key_file):
    def is_taken():
        with Connection(rig.addresses[1]) as connection:
            return not log_in(connection, token("new")).error_code

    assert not is_taken()
    publish(key_file, "old", "new")
    wait_for(is_taken, "the new key")
    with Connection(rig.addresses[1]) as connection:
        assert 0 < log_in(connection, token(exp=time.time() + 2)).session_lifetime_ms <= 2000
        assert log_in(connection, token()).session_lifetime_ms > 500_000
        assert (
            log_in(connection, token(sub="another")).error_code
            == ErrorCode.SASL_AUTHENTICATION_FAILED
        )
    with Connection(rig.addresses[1]) as connection:
        log_in(connection, token(exp=time.time() + 0.5))

        def is_cut_off():
            sent = connection.send(messages.METADATA, metadata_request(), 12)
            return connection.has_ended() or not connection.receive(*sent).brokers

        wait_for(is_cut_off, "the login to end")


def test_clients_and_nodes_log_in_again_on_the_same_connection(rig, topic):
    def cut_off():
        return sum(
            node.log.read_text().count("its login has ended")
            for node in rig.nodes.processes.values()
        )

    before, errors = cut_off(), []
    settings = {"bootstrap.servers": rig.bootstrap_servers, "security.protocol": "SASL_PLAINTEXT"}
    producer = Producer(
        settings | {"sasl.mechanism": "OAUTHBEARER"},
        oauth_cb=lambda _: (token(), time.time() + 600),
        error_cb=errors.append,
    )
    login = {"sasl.mechanism": "SCRAM-SHA-256", "sasl.jaas.config": jaas("SCRAM", "node")}
    with Admin(rig.bootstrap_servers, security=parse_client_security(settings | login)) as admin:
        end, count = time.monotonic() + 2.5 * LIFETIME, 0
        while time.monotonic() < end:
            producer.produce(
                topic, b"x", on_delivery=lambda error, _: error and errors.append(error)
            )
            assert producer.flush(30) == 0
            count += 1
            asking = admin.connections.request_at(
                rig.addresses[1], messages.METADATA, metadata_request(), 30
            )
            assert admin.run(asking).brokers
        assert (len(admin.offsets(topic)[0]), errors, cut_off()) == (count, [], before)


def test_a_certificate_is_renewed_without_a_restart_and_a_broken_one_is_passed_over(tmp_path):
    authority = Authority(tmp_path)
    context = ssl.create_default_context(cafile=authority.path)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    with Rig(1, 1, settings=(settings := sasl_ssl_nodes(authority))) as rig:

        def served():
            with context.wrap_socket(
                create_connection(rig.addresses[1]), server_hostname="127.0.0.1"
            ) as tls:
                return tls.getpeercert()["serialNumber"]

        first = served()
        authority.keystore("node")
        assert (second := served()) != first
        with open(settings["ssl.keystore.location"], "w") as file:
            file.write("half written")
        assert served() == second
