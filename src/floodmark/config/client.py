"""How a client, or a node as the client of another, secures its connections."""

from collections.abc import Mapping
from dataclasses import dataclass

from floodmark.config.sasl import JAAS, Login, check_mechanism, login_from
from floodmark.config.settings import declared
from floodmark.config.tls import TlsConfig
from floodmark.errors import UsageError
from floodmark.runtime.world import Tls

PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
COMMAND_CONFIG_VARIABLE = "FLOODMARK_COMMAND_CONFIG"
CLIENT_SETTINGS = ("security.protocol", "sasl.mechanism", JAAS, *declared(TlsConfig))


@dataclass(frozen=True, slots=True)
class ClientSecurity:
    tls: Tls | None = None
    login: Login | None = None


def check_protocol(setting: str, text: str) -> str:
    if (protocol := text.strip().upper()) not in PROTOCOLS:
        raise UsageError(f"{setting} must be {' or '.join(PROTOCOLS)}")
    return protocol


def parse_client_security(values: Mapping[str, str]) -> ClientSecurity:
    """Settings that have nothing to do with security are passed over."""
    secure = [name for name in values if name.startswith(("ssl.", "sasl.", "security."))]
    for name in secure:
        if name not in CLIENT_SETTINGS and values[name].strip():
            raise UsageError(
                f"{name} is not a security setting that Floodmark has: use the Java client's"
            )
    if secure and "security.protocol" not in values:
        raise UsageError(f"{secure[0]} is set, but security.protocol is not")
    protocol = check_protocol("security.protocol", values.get("security.protocol", "PLAINTEXT"))
    login = None
    if protocol.startswith("SASL"):
        mechanism = check_mechanism("sasl.mechanism", values.get("sasl.mechanism", "").strip())
        login = login_from(mechanism, values.get(JAAS))
    return ClientSecurity(TlsConfig.of(values).tls() if protocol.endswith("SSL") else None, login)
