"""Removes large files and directories without waiting for the disk."""

from floodmark.protocol.ids import id_text, new_id
from floodmark.runtime.tasks import Tasks
from floodmark.runtime.world import World
from floodmark.storage.files import parent_of

DELETED_SUFFIX = ".deleted"


def discard(world: World, tasks: Tasks, path: str) -> None:
    """Free a name at once, and its space in the background."""
    hidden = f"{parent_of(path)}/{id_text(new_id(world.random))}{DELETED_SUFFIX}"
    world.disk.rename(path, hidden)
    tasks.start(world.disk.discard(hidden))
