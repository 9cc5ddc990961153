"""Objects as files, and their prefixes as folders. A write is whole, and a move is a copy."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from floodmark.errors import FloodmarkError, UsageError
from floodmark.pipeline.location import Entry, Location
from floodmark.pipeline.s3.access import Access, s3_errors, status_of
from floodmark.pipeline.s3.lease import Lease

_ADDRESS = re.compile(r"s3a?://([^/]*)(.*)", re.DOTALL | re.IGNORECASE)
_NOT_FOUND, _CONDITION_FAILED, _OUT_OF_RANGE = 404, (404, 409, 412), 416
_leases: dict[str, Lease] = {}
"""By the folders that this process has locked."""


def is_s3(address: str) -> bool:
    return _ADDRESS.match(address) is not None


def split_address(address: str) -> tuple[str, str]:
    """Return the bucket and the key."""
    found = _ADDRESS.fullmatch(address)
    if found is None or not re.fullmatch(r"[\w.-]+", found[1]):
        raise UsageError(
            "an address on S3 is s3://BUCKET/PATH, with credentials in AWS's variables or files"
        )
    return found[1], "/".join(each for each in found[2].split("/") if each not in ("", "."))


class S3Location(Location):
    has_renames = False

    def __init__(self, access: Access, bucket: str, key: str) -> None:
        self.access, self.bucket, self._key = access, bucket, key
        self._prefix = key and f"{key}/"
        self._object = {"Bucket": bucket, "Key": key}
        self.address = f"s3a://{bucket}/{key}"

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self._key}"

    def __truediv__(self, name: str) -> "S3Location":
        return S3Location(self.access, self.bucket, (self._prefix + name.strip("/")).rstrip("/"))

    @property
    def parent(self) -> "S3Location":
        return S3Location(self.access, self.bucket, self._key.rpartition("/")[0])

    def exists(self) -> bool:
        return self._head() is not None or self.is_folder()

    def is_folder(self) -> bool:
        with s3_errors(f"cannot reach {self}"):
            page = self.access.client.list_objects_v2(
                Bucket=self.bucket, Prefix=self._prefix, MaxKeys=1
            )
        return not self._key or bool(page.get("Contents"))

    def names(self) -> list[str]:
        if not (found := self._list()) and self._head() is not None:
            raise FloodmarkError(f"{self} is not a folder")
        return sorted(found)

    def entries(self) -> Iterator[Entry]:
        if (head := self._head()) is not None:
            yield Entry(self.address, False, head["ContentLength"], _milliseconds(head))
            return
        for page in self._pages(Delimiter="/"):
            for each in page.get("CommonPrefixes", ()):
                yield Entry(f"s3a://{self.bucket}/{each['Prefix'][:-1]}", True, 0, 0)
            for each in page.get("Contents", ()):
                if each["Key"] != self._prefix:
                    yield Entry(
                        f"s3a://{self.bucket}/{each['Key']}",
                        False,
                        each["Size"],
                        _milliseconds(each),
                    )

    def walk(self) -> Iterator[Location]:
        return (
            S3Location(self.access, self.bucket, key)
            for key in self._keys()
            if not key.endswith("/")
        )

    def size(self) -> int:
        return int((self._head() or {}).get("ContentLength", 0))

    def read_bytes(self, start: int = 0, count: int | None = None) -> bytes:
        part = (
            {"Range": f"bytes={start}-{start + count - 1 if count else ''}"}
            if start or count
            else {}
        )
        with s3_errors(f"cannot read {self}"), self._passing(_OUT_OF_RANGE):
            return bytes(self.access.client.get_object(**self._object, **part)["Body"].read())
        return b""

    def sha256(self) -> str:
        digest = hashlib.sha256()
        with s3_errors(f"cannot read {self}"):
            for piece in self.access.client.get_object(**self._object)["Body"].iter_chunks(2**20):
                digest.update(piece)
        return digest.hexdigest()

    def write_text(self, text: str) -> None:
        self._write(text.encode())

    def create(self, content: bytes) -> bool:
        return self.put_if(content, None) is not None

    def make_folder(self) -> None:
        """A folder is there as soon as an object is in it."""

    def move_to(self, target: Location) -> None:
        assert isinstance(target, S3Location)
        _check_leases()
        with s3_errors(f"cannot move {self} to {target}"):
            self.access.client.copy(self._object, target.bucket, target._key)
        self.remove()

    def delete(self) -> None:
        _check_leases()
        for key in [*self._keys(), *filter(None, [self._key])]:
            S3Location(self.access, self.bucket, key).remove()

    @contextmanager
    def lock(self, busy: str) -> Iterator[None]:
        if self._head() is not None:
            yield
            return
        lease = Lease(self / ".lock", busy)
        lease.acquire()
        _leases[self.address] = lease
        try:
            yield
        finally:
            del _leases[self.address]
            lease.release()

    def read_with_tag(self) -> tuple[bytes, str] | None:
        with s3_errors(f"cannot read {self}"), self._passing(_NOT_FOUND):
            found = self.access.client.get_object(**self._object)
            return found["Body"].read(), found["ETag"]
        return None

    def put_if(self, content: bytes, tag: str | None) -> str | None:
        """Write only if the object has this tag, or without one, is missing. Return the new tag."""
        condition = {"IfNoneMatch": "*"} if tag is None else {"IfMatch": tag}
        with s3_errors(f"cannot write {self}"), self._passing(*_CONDITION_FAILED):
            return str(
                self.access.client.put_object(**self._object, Body=content, **condition)["ETag"]
            )
        # The request may have been sent again after it had arrived.
        found = self.read_with_tag()
        return found[1] if found and found[0] == content else None

    def remove(self) -> None:
        with s3_errors(f"cannot delete {self}"):
            self.access.client.delete_object(**self._object)

    def _list(self) -> list[str]:
        pages = list(self._pages(Delimiter="/"))
        keys = [each["Key"] for page in pages for each in page.get("Contents", ())]
        keys += [each["Prefix"][:-1] for page in pages for each in page.get("CommonPrefixes", ())]
        return list({each[len(self._prefix) :] for each in keys} - {""})

    def _write(self, content: bytes) -> None:
        _check_leases()
        with s3_errors(f"cannot write {self}"):
            self.access.client.put_object(**self._object, Body=content)

    def _head(self) -> Any:
        with s3_errors(f"cannot reach {self}"), self._passing(_NOT_FOUND):
            return self.access.client.head_object(**self._object) if self._key else None
        return None

    def _keys(self) -> list[str]:
        return [each["Key"] for page in self._pages() for each in page.get("Contents", ())]

    def _pages(self, **more: str) -> Iterator[Any]:
        paginator = self.access.client.get_paginator("list_objects_v2")
        with s3_errors(f"cannot list {self}"):
            yield from paginator.paginate(Bucket=self.bucket, Prefix=self._prefix, **more)

    @contextmanager
    def _passing(self, *statuses: int) -> Iterator[None]:
        try:
            yield
        except self.access.client.exceptions.ClientError as error:
            if (
                status_of(error) not in statuses
                or error.response["Error"].get("Code") == "NoSuchBucket"
            ):
                raise


def _check_leases() -> None:
    """A run that has lost its checkpoint's lock must change nothing more."""
    for lease in list(_leases.values()):
        lease.check()


def _milliseconds(listed: Any) -> int:
    """A listing may be more exact than a look at one object, which has whole seconds."""
    return 1000 * int(listed["LastModified"].timestamp())
