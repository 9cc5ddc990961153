"""OAUTHBEARER (RFC 7628), with JWTs that are checked against their issuer's public keys."""

import logging
import re

import jwt

from floodmark.config.oauth import OAuthConfig
from floodmark.network.sasl.mechanism import Mechanism, NotYet
from floodmark.runtime.tasks import Signal
from floodmark.runtime.world import World

logger = logging.getLogger(__name__)

MIN_REFRESH_INTERVAL = 5.0
"""Anyone can send a token with an unknown key, and must not make a node flood the issuer."""
PUBLIC_KEY_TYPES = ("RSA", "EC", "OKP")
_FIRST_MESSAGE = re.compile(
    r"n,(?:a=([^,]*))?,\x01(?:[^\x01]*\x01)*?auth=(?i:bearer) +([^\x01]+)\x01(?:[^\x01]*\x01)*"
)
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
                found = jwt.PyJWKSet.from_json((await self._world.network.download(url)).decode())
                self._keys = [
                    each
                    for each in found.keys
                    if each.key_type in PUBLIC_KEY_TYPES and each.public_key_use in (None, "sig")
                ]
            except (OSError, ValueError, AttributeError, jwt.PyJWTError) as error:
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


class _OAuthServer(Mechanism):
    def __init__(self, keys: KeySet) -> None:
        self._keys = keys

    def step(self, token: bytes) -> bytes:
        if self.reason or not (message := _FIRST_MESSAGE.fullmatch(token.decode())):
            raise ValueError
        try:
            self.user, self.lifetime = self._keys.check(message[2])
            if message[1] and message[1].replace("=2C", ",").replace("=3D", "=") != self.user:
                raise jwt.InvalidTokenError("it is another user's")
        except (jwt.PyJWTError, OverflowError) as error:
            # The client acknowledges this, and only then is it refused.
            self.reason = f"the token is not valid: {str(error)[:200]!r}"
            return _REFUSAL
        self.succeeded = True
        return b""
