"""deltalake, which comes with the extra `delta`."""

from typing import Any

from floodmark.errors import FloodmarkError
from floodmark.pipeline.location import Location
from floodmark.pipeline.s3.location import S3Location

_S3_NAMES = (
    "AWS_ENDPOINT_URL",
    "AWS_REGION",
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
)


def required(purpose: str) -> Any:
    try:
        import deltalake
    except ImportError:
        raise FloodmarkError(f"{purpose} needs deltalake: pip install 'floodmark[delta]'") from None
    return deltalake


def uri(folder: Location) -> str:
    return str(folder)


def storage_options(folder: Location) -> dict[str, str] | None:
    if not isinstance(folder, S3Location):
        return None
    is_plain = (folder.access.own_endpoint or "").startswith("http:")
    return folder.access.for_library(folder.bucket, _S3_NAMES) | {
        "AWS_ALLOW_HTTP": str(is_plain).lower()
    }


def load(folder: Location, version: int | None = None) -> Any:
    """Return None if there is no table."""
    deltalake = required(f"{folder} is a Delta table, and reading it")
    if not (folder / "_delta_log").is_folder():
        return None
    try:
        return deltalake.DeltaTable(uri(folder), version, storage_options(folder))
    except deltalake.exceptions.TableNotFoundError:
        return None
