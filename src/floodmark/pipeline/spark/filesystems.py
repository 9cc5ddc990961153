"""Any address that Spark can reach, through Hadoop's file systems unless it is local or on S3."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import Any

from pyspark.sql import SparkSession

from floodmark.errors import FloodmarkError, UsageError
from floodmark.pipeline.location import Entry, LocalLocation, Location, is_address
from floodmark.pipeline.s3.location import S3Location, is_s3, split_address
from floodmark.pipeline.spark.errors import spark_errors
from floodmark.pipeline.spark.jvm import is_connect, java_class, session_state
from floodmark.pipeline.spark.s3a import prepare_bucket

_MAX_ARRAY = 2**31 - 1


def locate(spark: SparkSession | None, name: str | os.PathLike[str]) -> Location:
    name = os.fspath(name)
    if not name:
        raise UsageError("a path is empty")
    if not is_address(name):
        return LocalLocation(_absolute(name))
    if local := re.fullmatch(r"file:(?:/{3,}|/(?!/))(.*)", name, re.DOTALL):
        return LocalLocation(os.path.normpath(f"/{local[1]}"))
    if spark is None or is_connect(spark):
        raise UsageError(
            f"cannot reach {name}: under Spark Connect, name a folder that this program and the "
            "server both see at the same path"
        )
    if is_s3(name):
        bucket, key = split_address(name)
        return S3Location(prepare_bucket(spark, bucket), bucket, key)
    return HadoopLocation.at(spark, name)


def locator(spark: SparkSession) -> Callable[[str], Location]:
    """Under Connect it goes to the server with a stream's sink, and a session cannot."""
    return partial(locate, None if is_connect(spark) else spark)


def _absolute(name: str) -> str:
    """Hadoop resolves `..` without looking for links."""
    folder, last = os.path.split(name)
    if last in ("", ".", ".."):
        return os.path.realpath(name)
    return os.path.join(os.path.realpath(folder), last)


def as_pattern(address: str) -> str:
    """Spark reads every path as a pattern, so the characters of patterns are escaped."""
    return re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", address)


def hadoop_path(spark: SparkSession, address: str) -> Any:
    return java_class(spark, "org.apache.hadoop.fs.Path")(address)


def file_uri(spark: SparkSession, address: str) -> str:
    """Return the address as the column `_metadata.file_path` spells it."""
    return str(hadoop_path(spark, address).toUri().toString())


class HadoopLocation(Location):
    def __init__(self, spark: SparkSession, system: Any, path: Any) -> None:
        self._spark, self.system, self.path = spark, system, path
        self.address = path.toString()

    @classmethod
    def at(cls, spark: SparkSession, address: str) -> "HadoopLocation":
        with spark_errors(f"cannot reach {address}"):
            path = hadoop_path(spark, address)
            system = path.getFileSystem(session_state(spark).newHadoopConf())
            return cls(spark, system, system.makeQualified(path))

    def __truediv__(self, name: str) -> "HadoopLocation":
        # Hadoop would take what stands before a colon in a child's name for a scheme.
        path = hadoop_path(self._spark, f"{self.address.rstrip('/')}/{name}")
        return HadoopLocation(self._spark, self.system, path)

    @property
    def parent(self) -> "HadoopLocation":
        return HadoopLocation(self._spark, self.system, self.path.getParent() or self.path)

    def exists(self) -> bool:
        with spark_errors(f"cannot reach {self}"):
            return bool(self.system.exists(self.path))

    def is_folder(self) -> bool:
        with spark_errors(f"cannot reach {self}"):
            return bool(self.system.isDirectory(self.path))

    def entries(self) -> Iterator[Entry]:
        for each in self.system.listStatus(self.path):
            address = each.getPath().toString()
            yield Entry(address, each.isDirectory(), each.getLen(), each.getModificationTime())

    def read_bytes(self, start: int = 0, count: int | None = None) -> bytes:
        with spark_errors(f"cannot read {self}"), closing(self.system.open(self.path)) as stream:
            stream.seek(start)
            return bytes(stream.readNBytes(_MAX_ARRAY if count is None else count))

    def sha256(self) -> str:
        digests = java_class(self._spark, "org.apache.commons.codec.digest.DigestUtils")
        with spark_errors(f"cannot read {self}"), closing(self.system.open(self.path)) as stream:
            return str(digests.sha256Hex(stream))

    def make_folder(self) -> None:
        with spark_errors(f"cannot create {self}"):
            if not self.is_folder() and not self.system.mkdirs(self.path):
                raise FloodmarkError(f"cannot create {self}: is the folder above it writable?")

    def move_to(self, target: Location) -> None:
        # Hadoop's rename replaces nothing.
        if not target.is_folder():
            target.delete()
        with spark_errors(f"cannot move {self} to {target}"):
            if not self.system.rename(self.path, hadoop_path(self._spark, target.address)):
                raise FloodmarkError(f"cannot move {self} to {target}")

    def delete(self) -> None:
        with spark_errors(f"cannot delete {self}"):
            if not self.system.delete(self.path, True) and self.exists():
                raise FloodmarkError(f"cannot delete {self}")

    def _list(self) -> list[str]:
        with spark_errors(f"cannot list {self}"):
            return [each.getPath().getName() for each in self.system.listStatus(self.path)]

    def _write(self, content: bytes) -> None:
        with (
            spark_errors(f"cannot write in {self.parent}"),
            closing(self.system.create(self.path)) as stream,
        ):
            stream.write(bytearray(content))
            if stream.hasCapability("hsync"):
                stream.hsync()
