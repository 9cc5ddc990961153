"""Kafka's `sasl.oauthbearer.` settings, by which a listener checks tokens."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from floodmark.config.settings import (
    integer,
    long,
    optional_text,
    parse_declared,
    setting,
    text_list,
)
from floodmark.errors import UsageError

OAUTHBEARER = "OAUTHBEARER"
VALIDATOR = "org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler"


def _url(text: str) -> str:
    if not text.startswith(("https://", "http://", "file:")):
        raise ValueError("it must begin with https://, http:// or file:")
    return text


def _validator(text: str) -> str:
    if text != VALIDATOR:
        raise ValueError(f"the only handler is {VALIDATOR}")
    return text


@dataclass(frozen=True, slots=True)
class OAuthConfig:
    sasl_oauthbearer_jwks_endpoint_url: str = setting("", _url)
    sasl_oauthbearer_jwks_endpoint_refresh_ms: int = setting(3_600_000, long(1))
    sasl_oauthbearer_expected_audience: tuple[str, ...] = setting((), text_list)
    sasl_oauthbearer_expected_issuer: str | None = setting(None, optional_text)
    sasl_oauthbearer_sub_claim_name: str = setting("sub", str)
    sasl_oauthbearer_clock_skew_seconds: int = setting(30, integer(0))
    sasl_server_callback_handler_class: str = setting(VALIDATOR, _validator)

    @classmethod
    def of(cls, values: Mapping[str, str]) -> Self:
        """`values` are a listener's. Those with the mechanism's prefix come first."""
        prefix = f"{OAUTHBEARER.lower()}."
        own = {
            name.removeprefix(prefix): values[name] for name in values if name.startswith(prefix)
        }
        config = cls(**parse_declared(OAuthConfig, {**values, **own}))
        if not config.sasl_oauthbearer_jwks_endpoint_url:
            raise UsageError(
                f"{OAUTHBEARER} needs sasl.oauthbearer.jwks.endpoint.url: unsigned tokens are "
                "never taken"
            )
        return config
