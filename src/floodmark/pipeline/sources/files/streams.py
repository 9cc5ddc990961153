"""Open an input as a stream of its unpacked bytes, in a task or on the driver."""

import bz2
import gzip
import io
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import IO, Any, TypeAlias

import pyarrow

from floodmark.errors import FloodmarkError
from floodmark.pipeline.location import Location
from floodmark.pipeline.sources.files.input_file import InputFile, is_hidden, is_hidden_folder
from floodmark.pipeline.sources.files.options import ending_of

Stream: TypeAlias = IO[bytes]

_DECOMPRESSORS: dict[str, Callable[[Stream], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".zst": lambda stream: pyarrow.CompressedInputStream(stream, "zstd"),
}
_BUFFER_BYTES = 64 * 1024


@contextmanager
def read_errors(file: InputFile) -> Iterator[None]:
    """Each library has errors of its own for a damaged file, and none of them names the file."""
    try:
        yield
    except FloodmarkError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split()) or type(error).__name__
        raise FloodmarkError(f"cannot read {file}: {cause}") from error


@contextmanager
def opened(file: InputFile, remote: Stream | None, *, decompress: bool = False) -> Iterator[Stream]:
    """`remote` has the bytes of a file that is not local."""
    with read_errors(file), ExitStack() as held:
        stream = remote or held.enter_context(open(file.address.removeprefix("file:"), "rb"))
        if file.member is not None:
            stream = held.enter_context(zipfile.ZipFile(stream).open(file.member))
        if decompress and (decompressor := _DECOMPRESSORS.get(ending_of(str(file)))):
            stream = held.enter_context(decompressor(stream))
        yield stream


def members_of(archive: InputFile, remote: Stream | None) -> list[InputFile]:
    with opened(archive, remote) as stream:
        # Folders have no size, and an empty file in a finished archive has no rows.
        names = [each.filename for each in zipfile.ZipFile(stream).infolist() if each.file_size]
    if len(set(names)) < len(names):
        raise FloodmarkError(f"{archive} holds two files of one name: unpack it")
    members = []
    for name in sorted(names):
        *folders, last = name.removeprefix("./").split("/")
        if not is_hidden(last) and not any(map(is_hidden_folder, folders)):
            members.append(replace(archive, member=name))
    if not members:
        raise FloodmarkError(f"{archive} holds no files, or only hidden and empty ones")
    return members


def stream_of(location: Location, size: int) -> Stream:
    """Let the driver read a remote file's header or footer, and no more of it."""
    return io.BufferedReader(_LocationReader(location, size), _BUFFER_BYTES)


class _LocationReader(io.RawIOBase):
    def __init__(self, location: Location, size: int) -> None:
        self._location, self._size, self._position = location, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        content = self._location.read_bytes(self._position, len(buffer))
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)
