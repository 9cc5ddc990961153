"""Files and folders at any address that Spark can reach, through its own file systems."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from py4j.protocol import Py4JJavaError  # type: ignore[import-untyped]
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from floodmark.errors import FloodmarkError, UsageError
from floodmark.pipeline.spark.errors import root_cause

_LARGEST_ARRAY = 2**31 - 1


def is_address(name: str) -> bool:
    """Tell `s3a://bucket/x` and `file:/x` from a local name, which may hold a colon too."""
    return re.match(r"[a-zA-Z][a-zA-Z0-9+.-]*://|file:/", name) is not None


class Location:
    """For small files and for names. Rows are read and written by Spark's tasks."""

    def __init__(self, spark: SparkSession, system: Any, path: Any) -> None:
        self.spark, self.system, self.path = spark, system, path
        self.address: str = path.toString()

    @classmethod
    def of(cls, spark: SparkSession, name: str | os.PathLike[str]) -> Self:
        name = os.fspath(name)
        if not name:
            raise UsageError("a path is empty")
        with _explained(f"cannot reach {name}"):
            path = _hadoop(spark).Path(name if is_address(name) else f"file:{_absolute(name)}")
            system = path.getFileSystem(spark._jsparkSession.sessionState().newHadoopConf())
            return cls(spark, system, system.makeQualified(path))

    def __str__(self) -> str:
        return self.address.removeprefix("file:")

    def __truediv__(self, name: str) -> "Location":
        # Hadoop would take what stands before a colon in a child's name for a scheme.
        return self._at(_hadoop(self.spark).Path(f"{self.address.rstrip('/')}/{name}"))

    @property
    def name(self) -> str:
        return self.address.rpartition("/")[2]

    @property
    def parent(self) -> "Location":
        return self._at(self.path.getParent() or self.path)

    def is_within(self, other: "Location") -> bool:
        return f"{self.address}/".startswith(f"{other.address.rstrip('/')}/")

    def exists(self) -> bool:
        with _explained(f"cannot reach {self}"):
            return bool(self.system.exists(self.path))

    def is_folder(self) -> bool:
        with _explained(f"cannot reach {self}"):
            return bool(self.system.isDirectory(self.path))

    def names(self) -> list[str]:
        """Return what the folder holds, which is nothing if it does not exist."""
        if not self.exists():
            return []
        if not self.is_folder():
            raise FloodmarkError(f"{self} is not a folder")
        with _explained(f"cannot list {self}"):
            return sorted(each.getPath().getName() for each in self.system.listStatus(self.path))

    def read_text(self) -> str:
        return self.read_bytes(0, _LARGEST_ARRAY).decode(errors="replace")

    def read_bytes(self, start: int, most: int) -> bytes:
        with _explained(f"cannot read {self}"):
            stream = self.system.open(self.path)
            try:
                stream.seek(start)
                return bytes(stream.readNBytes(most))
            finally:
                stream.close()

    def write_text(self, text: str) -> None:
        """Create the file whole, or not at all."""
        partial = self.parent / f".{uuid.uuid4().hex}.partial"
        with _explained(f"cannot write {self}"):
            stream = self.system.create(partial.path)
            try:
                stream.write(bytearray(text.encode()))
                if stream.hasCapability("hsync"):
                    stream.hsync()
            finally:
                stream.close()
        partial.move_to(self)

    def make_folder(self) -> None:
        with _explained(f"cannot create {self}"):
            if not self.system.mkdirs(self.path):
                raise FloodmarkError(f"cannot create {self}: is the folder above it writable?")

    def move_to(self, target: "Location") -> None:
        with _explained(f"cannot move {self} to {target}"):
            if not self.system.rename(self.path, target.path):
                raise FloodmarkError(f"cannot move {self} to {target}")

    def delete(self) -> None:
        with _explained(f"cannot delete {self}"):
            if not self.system.delete(self.path, True) and self.exists():
                raise FloodmarkError(f"cannot delete {self}")

    def _at(self, path: Any) -> "Location":
        return Location(self.spark, self.system, path)


def _absolute(name: str) -> str:
    """Hadoop resolves `..` without looking for links."""
    folder, last = os.path.split(name)
    if last in ("", ".", ".."):
        return os.path.realpath(name)
    return os.path.join(os.path.realpath(folder), last)


def _hadoop(spark: SparkSession) -> Any:
    return spark._jvm.org.apache.hadoop.fs  # type: ignore[union-attr]


@contextmanager
def _explained(subject: str) -> Iterator[None]:
    try:
        yield
    except (Py4JJavaError, PySparkException) as error:
        raise FloodmarkError(f"{subject}: {root_cause(error)}") from error
