"""How long a broker's requests take, and how many are waiting."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily

from floodmark.network.request_context import RequestContext
from floodmark.network.routes import Route
from floodmark.protocol.schema import Message
from floodmark.runtime.world import Clock

BOUNDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0)
PARKED = ("Produce", "Fetch")


@dataclass(slots=True)
class _Tally:
    counts: list[int] = field(default_factory=lambda: [0] * (len(BOUNDS) + 1))
    seconds: float = 0.0
    waiting: int = 0


class RequestTimes:
    def __init__(self, clock: Clock) -> None:
        self._now = clock.now
        self._tallies: dict[str, _Tally] = {}

    def timed(self, route: Route) -> Route:
        tally, now = self._tallies.setdefault(route.api.name, _Tally()), self._now

        async def handle(request: Any, context: RequestContext) -> Message | None:
            began = now()
            tally.waiting += 1
            try:
                return await route.handler(request, context)
            finally:
                seconds = now() - began
                tally.waiting -= 1
                tally.seconds += seconds
                tally.counts[bisect_left(BOUNDS, seconds)] += 1

        return route._replace(handler=handle)

    def metrics(self) -> Iterator[Metric]:
        durations = HistogramMetricFamily(
            "floodmark_request_duration_seconds",
            "From a request's start to its reply, waiting included.",
            labels=["request"],
        )
        for name, tally in self._tallies.items():
            if any(tally.counts):
                buckets = zip([*map(str, BOUNDS), "+Inf"], accumulate(tally.counts), strict=True)
                durations.add_metric([name], list(buckets), tally.seconds)
        yield durations
        parked = GaugeMetricFamily(
            "kafka_server_delayedoperationpurgatory_purgatorysize",
            "Requests that wait for replicas or for records.",
            labels=["delayedoperation"],
        )
        for name in PARKED:
            parked.add_metric([name], self._tallies[name].waiting)
        yield parked
