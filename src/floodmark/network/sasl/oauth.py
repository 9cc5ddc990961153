"""OAUTHBEARER (RFC 7628), with JWTs that are checked against their issuer's public keys."""

import json
import logging
import re
from contextlib import suppress

import jwt

from floodmark.config.oauth import OAuthConfig
from floodmark.network.sasl.mechanism import Mechanism, NotYet
from floodmark.runtime.tasks import Signal
from floodmark.runtime.world import World

logger = logging.getLogger(__name__)

MIN_REFRESH_INTERVAL = 5.0
"""Anyone can send a token with an unknown key, and must not make a node flood the issuer."""
PUBLIC_KEY_TYPES = ("RSA", "EC", "OKP")
_HEADER = re.compile(r"n,(?:a=([^,]*))?,")
_REFUSAL = b'{"status":"invalid_token"}'


class KeySet:
    def __init__(self, config: OAuthConfig, world: World) -> None:
        self._config, self._world = config, world
        self._keys: list[jwt.PyJWK] = []
        self._is_wanted, self._read_at = False, -MIN_REFRESH_INTERVAL
        self._changed = Signal()

    def begin(self) -> Mechanism:
        return _OAuthServer(self)

    async def keep_reading(self) -> None:
        """The old keys stay while the issuer is out of reach."""
        url = self._config.sasl_oauthbearer_jwks_endpoint_url
        while True:
            try:
                self._keys = _signing_keys(await self._world.network.download(url))
            except (OSError, ValueError, RecursionError) as error:
                logger.warning(
                    "cannot read the keys at sasl.oauthbearer.jwks.endpoint.url: %s", error
                )
            self._is_wanted, self._read_at = False, self._world.clock.now()
            interval = self._config.sasl_oauthbearer_jwks_endpoint_refresh_ms / 1000
            await self._changed.until(lambda: self._is_wanted, interval)

    def check(self, token: str) -> tuple[str, float]:
        """Return the token's user, and the seconds for which it is still valid."""
        config = self._config
        key = self._key_for(jwt.get_unverified_header(token).get("kid"))
        claims = jwt.decode(
            token,
            key,
            # The key says how it is used, whatever the token claims.
            [key.algorithm_name],
            {"require": ["exp"]},
            audience=config.sasl_oauthbearer_expected_audience or None,
            issuer=config.sasl_oauthbearer_expected_issuer,
            leeway=config.sasl_oauthbearer_clock_skew_seconds,
        )
        if (
            not isinstance(user := claims.get(config.sasl_oauthbearer_sub_claim_name), str)
            or not user
        ):
            raise jwt.MissingRequiredClaimError(config.sasl_oauthbearer_sub_claim_name)
        left = float(claims["exp"]) - self._world.clock.wall_milliseconds() / 1000
        return user, left if left > 0 else left + config.sasl_oauthbearer_clock_skew_seconds

    def _key_for(self, key_id: str | None) -> jwt.PyJWK:
        found = [each for each in self._keys if key_id in (None, each.key_id)]
        if found:
            return found[0]
        if self._world.clock.now() - self._read_at >= MIN_REFRESH_INTERVAL:
            self._is_wanted = True
            self._changed.notify()
        if self._is_wanted or not self._keys:
            raise NotYet
        raise jwt.InvalidTokenError("its key is not among the issuer's")


def _signing_keys(document: bytes) -> list[jwt.PyJWK]:
    """An issuer may list keys of other kinds beside them, so each is read alone."""
    keys, parsed = [], json.loads(document)
    listed = parsed.get("keys") if isinstance(parsed, dict) else None
    for each in listed if isinstance(listed, list) else ():
        # PyJWT raises errors of many kinds for a key that it cannot use.
        with suppress(Exception):
            key = jwt.PyJWK(each)
            if key.key_type in PUBLIC_KEY_TYPES and key.public_key_use in (None, "sig"):
                keys.append(key)
    if not keys:
        raise ValueError("it lists no public key for signatures")
    return keys


def _read_first_message(message: str) -> tuple[str, str]:
    """Return the user that the client wants to act as, if any, and its token."""
    first, *fields = message.split("\x01")
    tokens = [each[12:].strip() for each in fields if each[:12].lower() == "auth=bearer "]
    if not (header := _HEADER.fullmatch(first)) or len(tokens) != 1 or fields[-1]:
        raise ValueError
    return (header[1] or "").replace("=2C", ",").replace("=3D", "="), tokens[0]


class _OAuthServer(Mechanism):
    def __init__(self, keys: KeySet) -> None:
        self._keys = keys

    def step(self, token: bytes) -> bytes:
        if self.reason:
            raise ValueError
        wanted_user, bearer = _read_first_message(token.decode())
        try:
            self.user, self.lifetime = self._keys.check(bearer)
            if wanted_user not in ("", self.user):
                raise jwt.InvalidTokenError("it is another user's")
        except (jwt.PyJWTError, OverflowError) as error:
            # The client acknowledges this, and only then is it refused.
            self.reason = f"the token is not valid: {str(error)[:200]!r}"
            return _REFUSAL
        self.succeeded = True
        return b""
