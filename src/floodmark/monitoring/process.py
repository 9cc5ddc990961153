"""How busy a node's process is, under the names that dashboards for Kafka query."""

import resource
import time
from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily as Gauge

BLOCK_BYTES = 512
MIN_PERIOD = 1.0


class ProcessUsage:
    """Use it on the event loop, whose thread it measures."""

    def __init__(self) -> None:
        self._since, self._used, self._idle = time.monotonic(), time.thread_time(), 1.0

    def metrics(self) -> Iterator[Metric]:
        now, used = time.monotonic(), time.thread_time()
        if now - self._since >= MIN_PERIOD:
            self._idle = max(1 - (used - self._used) / (now - self._since), 0)
            self._since, self._used = now, used
        # One event loop does the work of both of Kafka's pools of threads.
        for name in (
            "kafka_network_socketserver_networkprocessoravgidle_percent",
            "kafka_server_kafkarequesthandlerpool_requesthandleravgidle_percent",
        ):
            yield Gauge(
                name, "The event loop's idle time since the last scrape, 0 to 1.", self._idle
            )
        usage = resource.getrusage(resource.RUSAGE_SELF)
        for verb, blocks in (("read", usage.ru_inblock), ("write", usage.ru_oublock)):
            name = f"kafka_server_kafkaserver_linux_disk_{verb}_bytes"
            yield Gauge(name, f"What the node has had the disk {verb}.", blocks * BLOCK_BYTES)
