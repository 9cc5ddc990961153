"""Keeps a voter's epoch, vote and leader on disk.

A voter that forgot its vote could vote twice in one epoch, and two leaders could win it. So no
message shows a state before `stored` has returned (Q2).
"""

from msgspec import DecodeError, json

from floodmark.errors import FloodmarkError
from floodmark.raft.state import ElectionState, QuorumState
from floodmark.runtime.world import Disk
from floodmark.storage.files import read_file, replace_file

STATE_FILE = "quorum-state.json"


def read_state(disk: Disk, directory: str) -> ElectionState | None:
    path = f"{directory}/{STATE_FILE}"
    content = read_file(disk, path)
    try:
        return None if content is None else json.decode(content, type=ElectionState)
    except DecodeError as error:
        raise FloodmarkError(f"{path} is damaged: {error}") from None


class StateStore:
    def __init__(
        self, disk: Disk, directory: str, state: QuorumState, stored: ElectionState | None
    ) -> None:
        self._disk, self._path, self._state = disk, f"{directory}/{STATE_FILE}", state
        self.on_disk = stored
        self._writes_begun = self._writes_done = 0

    async def stored(self) -> None:
        """Wait until the state as it is now, or a later one, is on disk."""
        if self.on_disk is not self._state.durable:
            next_write = self._writes_begun + 1
            self._state.changed.notify()
            await self._state.changed.until(
                lambda: self.on_disk is self._state.durable or self._writes_done >= next_write
            )

    async def keep_storing(self) -> None:
        while True:
            await self._state.changed.until(lambda: self.on_disk is not self._state.durable)
            durable = self._state.durable
            self._writes_begun += 1
            content = json.encode(durable) + b"\n"
            await replace_file(self._disk, self._path, content, urgent=True)
            self.on_disk, self._writes_done = durable, self._writes_begun
            self._state.changed.notify()
