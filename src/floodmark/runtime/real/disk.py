"""Real files. Syncs and large removals run in threads."""

import asyncio
import errno
import fcntl
import os
import resource
import shutil
import sys
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from floodmark.runtime.world import BadSector, Bytes, DiskError, DiskFull

MAX_OPEN_FILES = 16_384
FALLOC_FL_KEEP_SIZE = 1
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def _disk_error(action: str, path: str, error: OSError) -> DiskError:
    kind: type[DiskError] = DiskFull if error.errno in NO_ROOM else DiskError
    if (action, error.errno) == ("read", errno.EIO):
        kind = BadSector
    return kind(f"cannot {action} {path}: {error.strerror or error}")


@contextmanager
def _reporting(action: str, path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _disk_error(action, path, error) from error


class RealFile:
    """A file whose descriptor may be closed between uses, so that any number can be open."""

    def __init__(self, disk: "RealDisk", path: str) -> None:
        self.generation = 0
        self.path = path
        self._disk = disk

    def descriptor(self) -> int:
        return self._disk.descriptor(self)

    def size(self) -> int:
        with _reporting("read", self.path):
            return os.fstat(self.descriptor()).st_size

    def read(self, position: int, length: int) -> bytes:
        try:
            return os.pread(self._disk.descriptor(self), length, position)
        except OSError as error:
            raise _disk_error("read", self.path, error) from error

    def write(self, position: int, data: Bytes) -> None:
        try:
            descriptor = self._disk.descriptor(self)
            written = os.pwrite(descriptor, data, position)
            while written < len(data):
                written += os.pwrite(descriptor, memoryview(data)[written:], position + written)
        except OSError as error:
            if error.errno not in NO_ROOM or not self._disk.on_full(self.path, len(data)):
                raise _disk_error("write", self.path, error) from error
            self.write(position, data)

    def truncate(self, size: int) -> None:
        self.generation += 1
        with _reporting("truncate", self.path):
            os.ftruncate(self.descriptor(), size)

    def close(self) -> None:
        self.generation += 1
        self._disk.release(self)


class RealDisk:
    file_type = RealFile

    def __init__(self, max_open_files: int | None = None) -> None:
        allowed, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        # The other half of the process's allowance is left to connections.
        half = MAX_OPEN_FILES if allowed == resource.RLIM_INFINITY else allowed // 2
        self._max_open_files = max_open_files or min(half, MAX_OPEN_FILES)
        self._descriptors: OrderedDict[RealFile, int] = OrderedDict()
        self._urgent_thread = ThreadPoolExecutor(1, "metadata-sync")
        self._sync_threads = ThreadPoolExecutor(4, "log-sync")
        self._removal_thread = ThreadPoolExecutor(1, "removal")
        self.on_full: Callable[[str, int], bool] = lambda _path, _size: False

    def descriptor(self, file: RealFile, flags: int = 0) -> int:
        descriptor = self._descriptors.get(file)
        if descriptor is None:
            if len(self._descriptors) >= self._max_open_files:
                os.close(self._descriptors.popitem(last=False)[1])
            descriptor = self._descriptors[file] = os.open(file.path, os.O_RDWR | flags, 0o666)
        else:
            self._descriptors.move_to_end(file)
        return descriptor

    def release(self, file: RealFile) -> None:
        if (descriptor := self._descriptors.pop(file, None)) is not None:
            with _reporting("close", file.path):
                os.close(descriptor)

    def open(self, path: str) -> RealFile:
        file = self.file_type(self, path)
        self._with_room("open", path, lambda: self.descriptor(file, os.O_CREAT))
        return file

    def exists(self, path: str) -> bool:
        return os.path.lexists(path)

    def names(self, directory: str) -> list[str]:
        with _reporting("list", directory):
            return sorted(os.listdir(directory))

    def make_directory(self, path: str) -> None:
        self._with_room("create the directory", path, lambda: os.makedirs(path, exist_ok=True))

    def rename(self, source: str, target: str) -> None:
        self._with_room("rename", source, lambda: os.rename(source, target))

    def remove(self, path: str) -> None:
        with _reporting("remove", path), suppress(FileNotFoundError):
            os.unlink(path)

    async def discard(self, path: str) -> None:
        await asyncio.get_running_loop().run_in_executor(self._removal_thread, _remove_tree, path)

    def sync_now(self, path: str) -> None:
        _sync([path])

    async def sync(self, paths: Sequence[str], *, urgent: bool = False) -> None:
        threads = self._urgent_thread if urgent else self._sync_threads
        await asyncio.get_running_loop().run_in_executor(threads, _sync, paths)

    def allocate(self, path: str, size: int) -> None:
        with _reporting("allocate", path), open(path, "ab", buffering=0) as file:
            if size <= file.tell():
                file.truncate(size)
            elif sys.platform == "darwin":
                file.write(bytes(size - file.tell()))
            else:
                os.posix_fallocate(file.fileno(), 0, size)

    def preallocate(self, path: str, size: int) -> None:
        if sys.platform != "linux":
            return
        with suppress(OSError), open(path, "r+b", buffering=0) as file:
            if not size:
                file.truncate(os.fstat(file.fileno()).st_size)
            elif shutil.disk_usage(path).free > 2 * size:
                import ctypes

                # Python's own call would change the file's size, which is where the log ends.
                span = ctypes.c_int64(0), ctypes.c_int64(size)
                ctypes.CDLL(None).fallocate(file.fileno(), FALLOC_FL_KEEP_SIZE, *span)

    def space(self, directory: str) -> tuple[int, int]:
        with _reporting("measure", directory):
            usage = shutil.disk_usage(directory)
        return usage.total, usage.free

    def lock(self, path: str) -> bool:
        with _reporting("lock", path):
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                os.close(descriptor)
                return False
        return True

    def _with_room(self, action: str, path: str, change: Callable[[], object]) -> None:
        """A directory may need another block for a new name."""
        while True:
            try:
                with _reporting(action, path):
                    change()
                return
            except DiskFull:
                if not self.on_full(path, 0):
                    raise


def _sync(paths: Sequence[str]) -> None:
    # The thread opens its own descriptors, since the event loop may close the cached ones.
    for path in paths:
        with _reporting("sync", path), suppress(FileNotFoundError):
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def _remove_tree(path: str) -> None:
    with _reporting("remove", path), suppress(FileNotFoundError):
        if os.path.isdir(path) and not os.path.islink(path):
            shutil.rmtree(path)
        else:
            os.unlink(path)
