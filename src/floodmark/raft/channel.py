"""Requests from a broker to whichever voter leads the quorum.

A request goes only to the leader of the epoch that this node knows, and fails as soon as it learns
of the next. So a change of controller costs no timeout. It is tried once: only the caller knows
whether it is safe to repeat.
"""

from floodmark.network.client import Client, Unreachable
from floodmark.protocol.schema import Api, Request, Response
from floodmark.raft.state import QuorumState
from floodmark.raft.voters import Voters
from floodmark.runtime.tasks import Tasks


class ControllerChannel:
    def __init__(self, state: QuorumState, voters: Voters, tasks: Tasks) -> None:
        self.request_timeout = voters.request_timeout
        self._state = state
        self._voters = voters
        self._client: Client | None = None
        self._epoch = -1
        tasks.start(self._leave_old_leaders())

    async def request(
        self, api: Api[Request, Response], request: Request, timeout: float
    ) -> Response:
        """Try once. Raise Unreachable if no leader appears in time, or it does not answer."""
        state = self._state
        await state.changed.until(lambda: self._voters.address_of(state.leader), timeout)
        if (address := self._voters.address_of(state.leader)) is None:
            raise Unreachable("the metadata quorum has no leader")
        if self._client is None or (self._epoch, self._client.address) != (state.epoch, address):
            self._hang_up()
            self._client, self._epoch = self._voters.client_at(address), state.epoch
        return await self._client.request(api, request, timeout)

    async def _leave_old_leaders(self) -> None:
        """A request to a deposed leader that has gone silent need not wait out its timeout."""
        try:
            while True:
                await self._state.changed.until(
                    lambda: self._client and self._epoch != self._state.epoch
                )
                self._hang_up()
        finally:
            self._hang_up()

    def _hang_up(self) -> None:
        if self._client is not None:
            self._client.close()
            self._client = None
