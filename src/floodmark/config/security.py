"""A node's security: each listener's, its own as a client of other nodes, and who may do what."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from floodmark.config.client import PROTOCOLS, ClientSecurity, check_protocol
from floodmark.config.oauth import OAUTHBEARER, OAuthConfig
from floodmark.config.sasl import JAAS, MECHANISMS, check_mechanism, login_from, users_from
from floodmark.config.settings import declared, long, parse_value, text_list
from floodmark.config.tls import TlsConfig
from floodmark.errors import UsageError

ANONYMOUS = "User:ANONYMOUS"
STANDARD_AUTHORIZER = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
ENABLED_MECHANISMS = "sasl.enabled.mechanisms"
MAX_REAUTH = "connections.max.reauth.ms"
_SERVED = (*MECHANISMS, OAUTHBEARER)
_TLS, _OAUTH, _OF_A_MECHANISM = (
    "|".join(map(re.escape, names))
    for names in (declared(TlsConfig), declared(OAuthConfig), (JAAS, MAX_REAUTH))
)
_PREFIX = r"(listener\.name\.[^.]+\.)?"
# Wide, so that a misspelt name is caught too.
_ANY = re.compile(
    r"(^|\.)(ssl|sasl|security|acl|jaas|super|principal|delegation|reauth)\.|authoriz|^config\.providers",
    re.IGNORECASE,
)
_KNOWN = re.compile(
    rf"{_PREFIX}({_TLS}|{_OAUTH}|{_OF_A_MECHANISM}|{re.escape(ENABLED_MECHANISMS)})"
    rf"|listener\.name\.[^.]+\.({'|'.join(_SERVED).lower()})\.({_OF_A_MECHANISM})"
    rf"|listener\.name\.[^.]+\.oauthbearer\.({_OAUTH})"
)


@dataclass(frozen=True, slots=True)
class ListenerSecurity:
    tls: TlsConfig | None = None
    passwords: Mapping[str, Mapping[str, str]] = field(default_factory=dict, repr=False)
    """By each enabled mechanism, the users that the file names. Empty without SASL."""
    oauth: OAuthConfig | None = None
    max_session_ms: Mapping[str, int] = field(default_factory=dict)
    """By mechanism. 0 sets no limit."""


def is_security_setting(name: str) -> bool:
    return bool(_ANY.search(name))


class SecuritySettings:
    def __init__(
        self,
        given: Mapping[str, str],
        protocol_map: Sequence[str],
        names: Sequence[str],
        controller_names: Sequence[str],
    ) -> None:
        self._given = given
        self._protocols = {each: each for each in PROTOCOLS}
        # As in Kafka: where anything is secured, the quorum is not left open without a word.
        if not protocol_map and not {*names, *controller_names} & set(PROTOCOLS[1:]):
            self._protocols |= dict.fromkeys(controller_names, "PLAINTEXT")
        for entry in protocol_map:
            name, _, protocol = entry.partition(":")
            self._protocols[name.strip()] = check_protocol(
                f"the protocol of listener {name}", protocol
            )

    def check_known(self, ours: Mapping[str, object]) -> None:
        """A node that ignored a security setting would be open where its owner thinks it closed."""
        for name, value in sorted(self._given.items()):
            if not is_security_setting(name) or name in ours or not value.strip():
                continue
            if not _KNOWN.fullmatch(name):
                raise UsageError(f"{name} is a security setting that Floodmark does not have")
            if name.startswith("listener.name."):
                listener = name.split(".")[2]
                kind = "SSL" if ".ssl." in name and ".sasl." not in name else "SASL"
                if listener != listener.lower() or kind not in self._protocols.get(
                    listener.upper(), ""
                ):
                    raise UsageError(
                        f"{name} is a security setting, but no listener with {kind} has that name "
                        "in lower case"
                    )

    def protocol_of(self, listener: str) -> str:
        if listener not in self._protocols:
            raise UsageError(f"listener {listener} is missing from listener.security.protocol.map")
        return self._protocols[listener]

    def serving(self, listener: str) -> ListenerSecurity:
        protocol, values = self.protocol_of(listener), self._values(listener)
        tls = None
        if protocol.endswith("SSL"):
            tls = TlsConfig.of(values)
            if (stores := tls.tls()).own is None:
                raise UsageError(
                    f"listener {listener} uses {protocol}, so it needs ssl.keystore.location"
                )
            if stores.client_auth != "none" and stores.trusted is None:
                raise UsageError("ssl.client.auth needs ssl.truststore.location")
        if not protocol.startswith("SASL"):
            return ListenerSecurity(tls)
        mechanisms = text_list(values.get(ENABLED_MECHANISMS, "")) or ("",)
        for each in mechanisms:
            check_mechanism(f"{ENABLED_MECHANISMS} of listener {listener}", each, _SERVED)
        return ListenerSecurity(
            tls,
            {
                each: {} if each == OAUTHBEARER else users_from(each, self._jaas(values, each))
                for each in mechanisms
            },
            OAuthConfig.of(values) if OAUTHBEARER in mechanisms else None,
            {each: _max_session_ms(values, each) for each in mechanisms},
        )

    def as_client(self, listener: str, setting: str, mechanism: str | None) -> ClientSecurity:
        protocol, values, login = self.protocol_of(listener), self._values(listener), None
        if protocol.startswith("SASL"):
            mechanism = check_mechanism(setting, mechanism or "")
            name = f"listener.name.{listener.lower()}.{mechanism.lower()}.{JAAS}"
            login = login_from(mechanism, self._jaas(values, mechanism), name)
        return ClientSecurity(
            TlsConfig.of(values).tls() if protocol.endswith("SSL") else None, login
        )

    def _values(self, listener: str) -> dict[str, str]:
        prefix, shared = f"listener.name.{listener.lower()}.", dict(self._given)
        if self.protocol_of(listener) == "SASL_SSL":
            # As in Kafka, such a listener asks for certificates only if it is told so by name.
            shared.pop("ssl.client.auth", None)
        return shared | {
            name.removeprefix(prefix): each
            for name, each in self._given.items()
            if name.startswith(prefix)
        }

    @staticmethod
    def _jaas(values: Mapping[str, str], mechanism: str) -> str | None:
        return values.get(f"{mechanism.lower()}.{JAAS}") or values.get(JAAS)


def _max_session_ms(values: Mapping[str, str], mechanism: str) -> int:
    text = values.get(f"{mechanism.lower()}.{MAX_REAUTH}") or values.get(MAX_REAUTH) or "0"
    return int(parse_value(MAX_REAUTH, long(0), text))
