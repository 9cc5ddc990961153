"""Kafka's `ssl.` settings."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from floodmark.config.settings import list_of, one_of, optional_text, parse_declared, setting
from floodmark.errors import UsageError
from floodmark.runtime.world import Store, Tls

VERSIONS = ("TLSv1.2", "TLSv1.3")
_RULE = re.compile(r"\s*(?:DEFAULT|RULE:((?:\\.|[^\\/])*)/((?:\\.|[^\\/])*)/([LU]?))\s*(?:,|\Z)")

Rule = tuple[re.Pattern[str], str, str]


def _store_type(text: str) -> str:
    # Java reads PKCS12 under the name JKS too, which is its default.
    return str(one_of("PEM", "PKCS12", "JKS")(text.upper()))


def _rules(text: str) -> tuple[Rule, ...]:
    rules, position = [], 0
    while position < len(text):
        if not (found := _RULE.match(text, position)):
            raise ValueError("each rule must be DEFAULT or RULE:pattern/replacement/[LU]")
        pattern, replacement = (".*", "$0") if found[1] is None else (found[1], found[2])
        try:
            rules.append((re.compile(pattern, re.DOTALL), replacement, found[3] or ""))
        except re.error as error:
            raise ValueError(str(error)) from None
        position = found.end()
    return tuple(rules)


@dataclass(frozen=True, slots=True, repr=False)
class TlsConfig:
    ssl_keystore_type: str = setting("JKS", _store_type)
    ssl_keystore_location: str | None = setting(None, optional_text)
    ssl_keystore_password: str | None = setting(None, optional_text)
    ssl_keystore_key: str | None = setting(None, optional_text)
    ssl_keystore_certificate_chain: str | None = setting(None, optional_text)
    ssl_key_password: str | None = setting(None, optional_text)
    ssl_truststore_type: str = setting("JKS", _store_type)
    ssl_truststore_location: str | None = setting(None, optional_text)
    ssl_truststore_password: str | None = setting(None, optional_text)
    ssl_truststore_certificates: str | None = setting(None, optional_text)
    ssl_client_auth: str = setting(
        "none", lambda text: one_of("none", "requested", "required")(text.lower())
    )
    ssl_endpoint_identification_algorithm: str = setting(
        "https", lambda text: text and one_of("https")(text.lower())
    )
    ssl_enabled_protocols: tuple[str, ...] = setting(VERSIONS, list_of(one_of(*VERSIONS)))
    ssl_protocol: str = setting("TLSv1.3", one_of("TLS", *VERSIONS))
    ssl_principal_mapping_rules: tuple[Rule, ...] = setting((), _rules)

    @classmethod
    def of(cls, values: Mapping[str, str]) -> "TlsConfig":
        return cls(**parse_declared(cls, values))

    def tls(self) -> Tls:
        own = trusted = None
        is_pem = self.ssl_keystore_type == "PEM"
        inline = "\n".join(
            filter(None, [self.ssl_keystore_key, self.ssl_keystore_certificate_chain])
        )
        if inline or self.ssl_keystore_location:
            password = self.ssl_key_password if is_pem else self.ssl_keystore_password
            own = Store("ssl.keystore", is_pem, self.ssl_keystore_location, inline, password)
        if self.ssl_truststore_certificates or self.ssl_truststore_location:
            trusted = Store(
                "ssl.truststore",
                self.ssl_truststore_type == "PEM",
                self.ssl_truststore_location,
                self.ssl_truststore_certificates,
                self.ssl_truststore_password,
            )
        for store in (own, trusted):
            if store and store.location and store.text:
                raise UsageError(f"{store.setting} is given both as a location and as text")
        versions = tuple(
            each
            for each in self.ssl_enabled_protocols
            if self.ssl_protocol != "TLSv1.2" or each == "TLSv1.2"
        )
        if not versions:
            raise UsageError("ssl.enabled.protocols and ssl.protocol leave no version of TLS")
        return Tls(
            own,
            trusted,
            self.ssl_client_auth,
            bool(self.ssl_endpoint_identification_algorithm),
            versions,
        )

    def user_of(self, subject: str) -> str | None:
        """Return the user that a certificate stands for, unless no rule takes it."""
        for pattern, replacement, case in self.ssl_principal_mapping_rules:
            if found := pattern.fullmatch(subject):
                name = _expand(replacement, [found[0], *found.groups("")])
                return {"L": name.lower(), "U": name.upper()}.get(case, name)
        return None if self.ssl_principal_mapping_rules else subject


def _expand(replacement: str, groups: list[str]) -> str:
    values = {f"${number}": text for number, text in enumerate(groups)}
    return re.sub(
        r"\\(.)|\$[0-9]", lambda found: found[1] or values.get(found[0], found[0]), replacement
    )
