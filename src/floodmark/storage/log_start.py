"""F11: where a log starts, and what its deleted segments leave behind.

Unlike a checkpoint, this cannot be rebuilt from the segments, so it is replaced atomically.
"""

from msgspec import DecodeError, Raw, Struct, json, structs

from floodmark.errors import FloodmarkError
from floodmark.runtime.tasks import yield_to_loop
from floodmark.runtime.world import Disk
from floodmark.storage.files import read_file
from floodmark.storage.producers import ProducerState, ProducerStates

LOG_START_FILE = "log-start.json"


class LogStart(Struct):
    start_offset: int = 0
    base_offset: int = 0
    """Where the first segment begins. The tables describe the batches below this."""
    epochs: list[tuple[int, int]] = []
    producers: dict[int, ProducerState] = {}


def read_log_start(disk: Disk, directory: str) -> LogStart:
    path = f"{directory}/{LOG_START_FILE}"
    content = read_file(disk, path)
    try:
        return LogStart() if content is None else json.decode(content, type=LogStart)
    except DecodeError as error:
        raise FloodmarkError(f"{path} is damaged: {error}") from None


async def encode_log_start(start: LogStart, producers: ProducerStates) -> bytes:
    """Add what the producers wrote below the first segment, a slice at a time."""
    members = []
    for number, producer_ids in enumerate(producers.id_slices()):
        if number:
            await yield_to_loop()
        if kept := producers.below(start.base_offset, producer_ids):
            members.append(json.encode(kept)[1:-1])
    joined = Raw(b"{%b}" % b",".join(members))
    return json.encode(structs.asdict(start) | {"producers": joined})
