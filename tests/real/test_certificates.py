"""SSL listeners, on which a client's certificate says who it is."""

import subprocess
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from floodmark import Cluster, FloodmarkError
from floodmark.admin.admin_client import Admin
from floodmark.config.client import parse_client_security
from floodmark.runtime.real.subjects import subject_of
from tests.support.java import jdk, run_java
from tests.support.secured import AUTHORIZER, SECRET, Authority
from tools.rig import Rig


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def rig(authority):
    settings = {
        "security.inter.broker.protocol": "SSL",
        "ssl.client.auth": "required",
        "ssl.principal.mapping.rules": "RULE:^CN=([^,]*),O=Tests$/$1/L",
        "super.users": "User:node;User:admin",
    }
    with Rig(
        settings=settings | AUTHORIZER | authority.keystore("node") | authority.trust
    ) as running:
        yield running
        assert not any(
            "Traceback" in node.log.read_text() for node in running.nodes.processes.values()
        )


def create(servers, name, settings):
    with Admin(
        servers, security=parse_client_security({"security.protocol": "SSL"} | settings)
    ) as admin:
        admin.create_topic(name)


def test_each_form_of_store_works(rig, authority, tmp_path):
    trusted = tmp_path / "trusted.p12"
    keytool = [jdk().with_name("keytool"), "-importcert", "-noprompt", "-file", authority.path]
    subprocess.run([*keytool, "-keystore", trusted, "-storepass", "changeit"], check=True)
    pem = authority.keystore("Admin")
    with open(pem.pop("ssl.keystore.location")) as file:
        inline = pem | {"ssl.keystore.key": file.read().replace("\n", " ")}
    forms = [
        authority.keystore("Admin") | authority.trust,
        authority.keystore("Admin", "PKCS12")
        | {"ssl.truststore.location": str(trusted), "ssl.truststore.password": "changeit"},
        inline | authority.trust | {"ssl.enabled.protocols": "TLSv1.2"},
    ]
    for number, settings in enumerate(forms):
        create(rig.bootstrap_servers, f"form-{number}", settings)
        assert rig.admin.describe_topic(f"form-{number}")


def test_whoever_is_not_trusted_is_refused_and_changes_nothing(rig, authority, tmp_path):
    stranger = Authority(tmp_path, "stranger")
    for settings, cause in (
        (authority.trust, "certificate required"),
        (stranger.keystore("admin") | authority.trust, "unknown ca"),
        (authority.keystore("late", days=-1) | authority.trust, "certificate expired"),
        (authority.keystore("admin") | stranger.trust, "TLS failed"),
        (authority.keystore("admin,OU=Unmapped") | authority.trust, "connection was closed"),
        (authority.keystore("ada") | authority.trust, "no right to create topic"),
    ):
        with pytest.raises(FloodmarkError, match=cause):
            create(rig.bootstrap_servers, "refused", settings)
    assert rig.admin.describe_topic("refused") is None


def test_the_host_name_is_checked_unless_that_is_turned_off(rig, authority):
    by_name = rig.bootstrap_servers.replace("127.0.0.1", "localhost")
    settings = authority.keystore("admin") | authority.trust
    with pytest.raises(FloodmarkError, match="hostname mismatch"):
        create(by_name, "named", settings)
    create(by_name, "named", settings | {"ssl.endpoint.identification.algorithm": ""})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"ssl.key.password": SECRET}, "password is wrong"),
        ({"ssl.keystore.location": "/nowhere"}, "No such file"),
        ({"ssl.keystore.type": "PKCS12"}, "set ssl.keystore.type=PEM"),
        ({"ssl.truststore.location": __file__}, "it is not PEM"),
        (
            AUTHORIZER | {"security.inter.broker.protocol": "PLAINTEXT"},
            "User:ANONYMOUS, which super.users must list",
        ),
    ],
)
def test_a_node_that_cannot_be_secured_does_not_start(authority, change, cause):
    settings = (
        {"security.inter.broker.protocol": "SSL"} | authority.keystore("single") | authority.trust
    )
    with (
        pytest.raises(FloodmarkError, match=cause) as raised,
        Cluster(1, 1, settings=settings | change),
    ):
        pass
    assert SECRET[:6] not in str(raised.value)


def test_a_subject_is_spelled_as_java_spells_it(authority):
    subjects = [
        "1.2.840.113549.1.9.1=ada@example.test,CN=ada,OU=Data,O=Tests,L=Ulm,ST=BW,C=DE",
        r"CN=\ a\,b\+c\;\<d\>\"e\" f=g #h\ \ ,O=\#Büro\\x",
        "UID=ada+CN=Ada,STREET=Main St,DC=example,DC=test",
        f"2.5.4.5=42,2.5.4.12={'Ü' * 100},2.5.4.42=Ada",
    ]
    certificates = [authority.certify(x509.Name.from_rfc4514_string(each)) for each in subjects]
    given = "".join(each.public_bytes(Encoding.PEM).decode() for each in certificates)
    printed = run_java(Path(__file__).with_name("Subjects.java"), standard_input=given)
    ours = [subject_of(each.public_bytes(Encoding.DER)) for each in certificates]
    assert ours == [bytes.fromhex(line).decode() for line in printed.splitlines()]
    assert ours[0].startswith("1.2.840.113549.1.9.1=#1610")
