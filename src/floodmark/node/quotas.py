"""Holds each client to its quotas on this broker.

A client that has used more than its share is told for how long to wait. Its connection is muted for
that time, so that one which ignores this waits too.
"""

from dataclasses import dataclass
from typing import Any

from floodmark.metadata.image import Image
from floodmark.network.request_context import RequestContext, ServingConnection
from floodmark.protocol import messages
from floodmark.protocol.private import FIRST_PRIVATE_KEY
from floodmark.protocol.quotas import USER, Quota, entities_for
from floodmark.protocol.schema import Api
from floodmark.runtime.world import Clock

BURST_SECONDS = {quota: 11.0 if quota is Quota.MUTATIONS else 1.0 for quota in Quota}
"""How much of an idle time can be made up for."""
MAX_BUCKETS = 10_000
_FETCHES = (messages.FETCH, messages.SHARE_FETCH)
_EXEMPT = (
    messages.API_VERSIONS,
    messages.SASL_HANDSHAKE,
    messages.SASL_AUTHENTICATE,
    messages.WRITE_TXN_MARKERS,
)


@dataclass(slots=True)
class _Bucket:
    rate: float
    paid_until: float
    """When all that was used will have been earned."""


class Quotas:
    def __init__(self, image: Image, clock: Clock) -> None:
        self._image, self.clock = image, clock
        self._buckets: dict[tuple[Quota, tuple[tuple[str, str], ...]], _Bucket] = {}
        self.throttled_seconds = dict.fromkeys(Quota, 0.0)

    def rate(self, context: RequestContext, quota: Quota) -> float | None:
        return bucket.rate if (bucket := self._bucket(context, quota)) else None

    def charge(self, context: RequestContext, quota: Quota, amount: float) -> float:
        """Return the seconds for which the client must now wait."""
        if (bucket := self._bucket(context, quota)) is None:
            return 0.0
        now = self.clock.now()
        waited_for = max(bucket.paid_until, now)
        bucket.paid_until = (
            max(bucket.paid_until, now - BURST_SECONDS[quota]) + amount / bucket.rate
        )
        self.throttled_seconds[quota] += max(bucket.paid_until - waited_for, 0)
        return max(bucket.paid_until - now, 0)

    def _bucket(self, context: RequestContext, quota: Quota) -> _Bucket | None:
        user, client_id = context.connection.principal.removeprefix("User:"), context.client_id
        for entity in entities_for(user, client_id):
            if (rate := self._image.quotas.get(entity, {}).get(quota)) is not None:
                break
        else:
            return None
        key = quota, tuple((each.type, user if each.type == USER else client_id) for each in entity)
        # The least recently used comes first. A new rate begins without the old one's debt.
        bucket = self._buckets.pop(key, None)
        if bucket is None or bucket.rate != rate:
            bucket = _Bucket(rate, self.clock.now() - BURST_SECONDS[quota])
        if len(self._buckets) >= MAX_BUCKETS:
            del self._buckets[next(iter(self._buckets))]
        self._buckets[key] = bucket
        return bucket


class MeteredContext(RequestContext):
    """Takes the place of the plain context while the cluster has any quota."""

    is_metered = True

    def __init__(
        self,
        quotas: Quotas,
        connection: ServingConnection,
        api: Api[Any, Any],
        version: int,
        correlation_id: int,
    ) -> None:
        super().__init__(connection, api, version, correlation_id)
        self._quotas, self._now = quotas, quotas.clock.now
        self._step_began = self._free_at = self._now()
        self._is_exempt = api in _EXEMPT or api.key >= FIRST_PRIVATE_KEY

    def meter(self, request: Any, size: int) -> None:
        if self.api is messages.PRODUCE:
            # At once, since later writes may start before this one is answered.
            self._charge(Quota.PRODUCE, size)
        elif self.api is messages.FETCH and (request.replica_state or request).replica_id >= 0:
            self._is_exempt = True
        elif self.api in _FETCHES and (rate := self._quotas.rate(self, Quota.FETCH)):
            request.max_bytes = min(request.max_bytes, int(rate))
            request.min_bytes = min(request.min_bytes, request.max_bytes)

    def resume(self, _: object = None) -> None:
        self._step_began = self._now()
        super().resume()

    def answer(self, response: Any) -> None:
        if self.api in _FETCHES:
            answers = (each for topic in response.responses for each in topic.partitions)
            self._charge(Quota.FETCH, sum(len(each.records or b"") for each in answers))
        self._charge_time()
        if hasattr(response, "throttle_time_ms"):
            wait_ms = min(round(1000 * (self._free_at - self._now())), 2**31 - 1)
            response.throttle_time_ms = max(response.throttle_time_ms, wait_ms)
        super().answer(response)

    def _step(self) -> None:
        super()._step()
        self._charge_time()

    def _charge_time(self) -> None:
        began, self._step_began = self._step_began, self._now()
        self._charge(Quota.REQUEST_TIME, 100 * (self._step_began - began))

    def _charge(self, quota: Quota, amount: float) -> None:
        if not self._is_exempt and (wait := self._quotas.charge(self, quota, amount)):
            self._free_at = max(self._free_at, self._now() + wait)
            self.connection.mute(wait)
