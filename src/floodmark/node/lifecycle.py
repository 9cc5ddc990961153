"""A broker's side of its registration and its heartbeats (B1, B4, B6, B9, E6)."""

import asyncio
import logging

from floodmark.metadata.features import supported_features
from floodmark.metadata.image import Changes
from floodmark.network.client import Unreachable
from floodmark.node.node_context import NodeContext
from floodmark.protocol import private
from floodmark.protocol.errors import ErrorCode, error_name
from floodmark.protocol.messages import broker_heartbeat, broker_registration
from floodmark.replication.manager import ReplicaManager
from floodmark.runtime.tasks import Backoff, Signal, Tasks

logger = logging.getLogger(__name__)

SHUTDOWN_POLL_INTERVAL = 0.02
NOTICE_INTERVAL = 5.0


class BrokerLifecycle:
    def __init__(self, node: NodeContext, tasks: Tasks) -> None:
        self.shutting_down = False
        self.released = False
        """The controller has said that this broker may stop."""
        self.controller_heard_at = node.world.clock.now()
        self.changed = Signal()
        self._node = node
        self._config = node.config
        self._channel = node.quorum.channel(tasks)
        self._has_news = False
        node.view.listeners.append(self._note_changes)

    def close(self) -> None:
        self._node.view.listeners.remove(self._note_changes)

    async def register(self, incarnation: bytes, previous_epoch: int) -> int:
        """Retry until the controller accepts, and return the broker epoch."""
        node, config = self._node, self._config
        endpoints = sorted(
            config.advertised, key=lambda each: each.name != config.inter_broker_listener_name
        )
        request = broker_registration.BrokerRegistrationRequest(
            broker_id=config.node_id,
            cluster_id=node.quorum.identity.cluster_id or "",
            incarnation_id=incarnation,
            listeners=[
                broker_registration.Listener(
                    name=name, host=host or node.world.network.host_name(), port=port
                )
                for name, (host, port) in endpoints
            ],
            features=[
                broker_registration.Feature(
                    name=name, min_supported_version=oldest, max_supported_version=newest
                )
                for name, (oldest, newest) in supported_features().items()
            ],
            rack=config.broker_rack,
            previous_broker_epoch=previous_epoch,
        )
        backoff, notice_at = Backoff(0.01, 0.25), node.world.clock.now() + NOTICE_INTERVAL
        while True:
            try:
                answer = await self._channel.request(
                    broker_registration.API, request, self._channel.request_timeout
                )
            except Unreachable as error:
                reason = str(error)
            else:
                if not answer.error_code:
                    return answer.broker_epoch
                if answer.error_code == ErrorCode.INCONSISTENT_CLUSTER_ID:
                    raise node.directory.of_another_cluster()
                reason = error_name(answer.error_code)
            if node.world.clock.now() >= notice_at:
                notice_at += NOTICE_INTERVAL
                logger.warning("this broker cannot register yet: %s", reason)
            await asyncio.sleep(backoff.next())

    def begin_shutdown(self) -> None:
        self.shutting_down = True
        self._announce()

    async def send_heartbeats(self, replicas: ReplicaManager) -> None:
        """Send heartbeats. Return only if the controller no longer knows this broker epoch."""
        interval = self._config.broker_heartbeat_interval_ms / 1000
        backoff = Backoff(0.01, min(interval, 0.25))
        while True:
            self._has_news = False
            await replicas.caught_up(interval / 2)
            error = await self._heartbeat(replicas)
            if error == ErrorCode.STALE_BROKER_EPOCH:
                return
            if error:
                delay = backoff.next()
            else:
                backoff.reset()
                delay = SHUTDOWN_POLL_INTERVAL if self.shutting_down else interval
            await self.changed.until(lambda: self._has_news, delay)

    async def _heartbeat(self, replicas: ReplicaManager) -> int:
        broker_id, epoch = self._config.node_id, replicas.host.broker_epoch
        timeout = self._channel.request_timeout
        request = broker_heartbeat.BrokerHeartbeatRequest(
            broker_id=broker_id,
            broker_epoch=epoch,
            current_metadata_offset=replicas.applied_offset - 1,
            want_shut_down=self.shutting_down,
        )
        try:
            answer = await self._channel.request(broker_heartbeat.API, request, timeout)
            if answer.error_code != ErrorCode.NOT_CONTROLLER:
                self.controller_heard_at = self._node.world.clock.now()
            if answer.should_shut_down:
                self.released = True
                self.changed.notify()
            elif not answer.error_code and (logs := replicas.log_reports()):
                report = private.ReportLogsRequest(
                    broker_id=broker_id, broker_epoch=epoch, logs=logs
                )
                await self._channel.request(private.REPORT_LOGS, report, timeout)
        except Unreachable:
            return ErrorCode.REQUEST_TIMED_OUT
        return answer.error_code

    def _note_changes(self, changes: Changes) -> None:
        """Starts, stops and recoveries all wait on heartbeats, so do not sit out the interval."""
        if changes.brokers or changes.new_controller:
            self._announce()

    def _announce(self) -> None:
        self._has_news = True
        self.changed.notify()
