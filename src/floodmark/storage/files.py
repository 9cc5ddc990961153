"""Small files that are read and written whole."""

from floodmark.runtime.world import BadSector, Disk, File

TEMPORARY_SUFFIX = ".tmp"


def parent_of(path: str) -> str:
    return path.rpartition("/")[0] or "/"


def read_file(disk: Disk, path: str) -> bytes | None:
    if not disk.exists(path):
        return None
    file = disk.open(path)
    content = file.read(0, file.size())
    file.close()
    return content


def write_file(disk: Disk, path: str, content: bytes) -> None:
    """A crash may leave any mixture of the old content and the new."""
    file = disk.open(path)
    file.write(0, content)
    file.truncate(len(content))
    file.close()


async def replace_file(disk: Disk, path: str, content: bytes, *, urgent: bool = False) -> None:
    """A crash leaves the old content or the new; after the call returns, only the new."""
    write_file(disk, path + TEMPORARY_SUFFIX, content)
    await disk.sync([path + TEMPORARY_SUFFIX], urgent=urgent)
    disk.rename(path + TEMPORARY_SUFFIX, path)
    await disk.sync([parent_of(path)], urgent=urgent)


def read_or_nothing(file: File, position: int, length: int) -> bytes:
    """For bytes that are checked next: a sector that cannot be read is damage like any other."""
    try:
        return file.read(position, length)
    except BadSector:
        return b""
