"""Certificates, and the settings of secured nodes and clients."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, pkcs12

from floodmark.config.properties import format_properties
from floodmark.config.security import STANDARD_AUTHORIZER

SECRET = "s3cr3t-é,=x"
"""Every password has it, so that one search finds any that leaks."""
AUTHORIZER = {"authorizer.class.name": STANDARD_AUTHORIZER}


class Authority:
    def __init__(self, folder, name="authority"):
        self._folder, self._name = folder, name
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._subject = x509.Name.from_rfc4514_string(f"CN={name}")
        self._certificate = self._sign(self._subject, self._key, x509.BasicConstraints(True, None))
        self.path = folder / f"{name}.pem"
        self.path.write_bytes(self._certificate.public_bytes(Encoding.PEM))
        self.trust = {"ssl.truststore.type": "PEM", "ssl.truststore.location": str(self.path)}

    def keystore(self, user, kind="PEM", hosts=("127.0.0.1",), days=1):
        key = ec.generate_private_key(ec.SECP256R1())
        names = x509.SubjectAlternativeName([x509.IPAddress(ip_address(each)) for each in hosts])
        certificate = self._sign(
            x509.Name.from_rfc4514_string(f"CN={user},O=Tests"), key, names, days
        )
        password = SECRET[:6]
        locked = serialization.BestAvailableEncryption(password.encode())
        path = self._folder / f"{self._name}-{user}.{kind.lower()}"
        if kind == "PEM":
            path.write_bytes(
                key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, locked)
                + certificate.public_bytes(Encoding.PEM)
            )
        else:
            path.write_bytes(
                pkcs12.serialize_key_and_certificates(
                    b"key", key, certificate, [self._certificate], locked
                )
            )
        setting = "ssl.key.password" if kind == "PEM" else "ssl.keystore.password"
        return {"ssl.keystore.type": kind, "ssl.keystore.location": str(path), setting: password}

    def certify(self, subject):
        return self._sign(subject, self._key, x509.BasicConstraints(False, None))

    def _sign(self, subject, key, extension, days=1):
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            self._subject,
            subject,
            key.public_key(),
            x509.random_serial_number(),
            now - timedelta(9),
            now + timedelta(days),
        )
        return builder.add_extension(extension, critical=False).sign(self._key, hashes.SHA256())


def jaas(mechanism, user, password=SECRET, others=()):
    module = "plain.PlainLoginModule" if mechanism == "PLAIN" else "scram.ScramLoginModule"
    listed = "".join(f' user_{each}="{SECRET}"' for each in others)
    options = f'username="{user}" password="{password}"{listed}'
    return f"org.apache.kafka.common.security.{module} required {options};"


def sasl_ssl_nodes(authority, **keystore):
    """Nodes are the super user `node`, and the file's first user is the super user `admin`."""
    return {
        "security.inter.broker.protocol": "SASL_SSL",
        "sasl.enabled.mechanisms": "SCRAM-SHA-512,SCRAM-SHA-256,PLAIN",
        "sasl.mechanism.inter.broker.protocol": "SCRAM-SHA-512",
        "sasl.jaas.config": jaas("SCRAM", "node", others=["admin"]),
        "super.users": "User:node;User:admin",
        **AUTHORIZER,
        **authority.keystore("node", **keystore),
        **authority.trust,
    }


def sasl_ssl_client(authority, user, mechanism="SCRAM-SHA-256", password=SECRET):
    login = {"sasl.mechanism": mechanism, "sasl.jaas.config": jaas(mechanism, user, password)}
    return {"security.protocol": "SASL_SSL", **login, **authority.trust}


def for_librdkafka(authority, user, mechanism="SCRAM-SHA-256", password=SECRET):
    login = {"sasl.mechanism": mechanism, "sasl.username": user, "sasl.password": password}
    return {"security.protocol": "SASL_SSL", "ssl.ca.location": str(authority.path), **login}


def written(path, settings):
    """Java's tools read such a file as Latin-1, so it has escapes."""
    text = format_properties(settings)
    path.write_text("".join(each if each.isascii() else f"\\u{ord(each):04x}" for each in text))
    return path
