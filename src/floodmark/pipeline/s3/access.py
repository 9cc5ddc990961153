"""The endpoint and the credentials, from AWS's usual variables and files."""

import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from floodmark.errors import FloodmarkError

DEFAULT_REGION = "us-east-1"
ATTEMPTS = 4


@dataclass(frozen=True)
class Access:
    """What is set here was given in Spark's settings, and wins over AWS's own."""

    endpoint: str | None = None
    key: str | None = field(default=None, repr=False)
    secret: str | None = field(default=None, repr=False)
    token: str | None = field(default=None, repr=False)

    def __reduce__(self) -> tuple[type, tuple[str | None]]:
        """An executor finds credentials of its own, so that none travel in a task."""
        return Access, (self.endpoint,)

    @functools.cached_property
    def _session(self) -> Any:
        import boto3

        with s3_errors("cannot read AWS's settings"):
            return boto3.Session(self.key, self.secret, self.token)

    @functools.cached_property
    def client(self) -> Any:
        from botocore.config import Config

        config = Config(
            retries={"mode": "standard", "total_max_attempts": ATTEMPTS},
            connect_timeout=10,
            # Other stores than Amazon's may not know the newer checksums.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        with s3_errors("cannot use AWS's settings"):
            return self._session.client(
                "s3", os.environ.get("AWS_REGION"), endpoint_url=self.endpoint, config=config
            )

    @property
    def own_endpoint(self) -> str | None:
        """None for Amazon's."""
        url = str(self.client.meta.endpoint_url)
        return None if url.endswith(".amazonaws.com") else url

    @functools.cache  # noqa: B019
    def region_of(self, bucket: str) -> str:
        """Only boto3 follows a bucket to another region by itself."""
        if self.own_endpoint is None:
            with s3_errors(f"cannot reach s3://{bucket}"):
                return str(
                    self.client.head_bucket(Bucket=bucket).get("BucketRegion") or DEFAULT_REGION
                )
        return str(self.client.meta.region_name or DEFAULT_REGION).replace(
            "aws-global", DEFAULT_REGION
        )

    def for_library(self, bucket: str, names: tuple[str, str, str, str, str]) -> dict[str, str]:
        """Return endpoint, region, key, secret and token under these names. They may expire."""
        with s3_errors(f"cannot reach s3://{bucket}"):
            found = self._session.get_credentials()
            keys = found.get_frozen_credentials()[:3] if found else (None, None, None)
        values = (self.own_endpoint, self.region_of(bucket), *keys)
        return {name: value for name, value in zip(names, values, strict=True) if value}


@contextmanager
def s3_errors(subject: str) -> Iterator[None]:
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        yield
    except ClientError as error:
        told = error.response.get("Error", {})
        raise FloodmarkError(f"{subject}: {told.get('Message') or told.get('Code')}") from None
    except (BotoCoreError, ValueError) as error:
        raise FloodmarkError(f"{subject}: {error}") from None


def status_of(error: Any) -> int:
    return int(error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0))
