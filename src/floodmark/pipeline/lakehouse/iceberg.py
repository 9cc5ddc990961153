"""pyiceberg, which comes with the extra `iceberg`."""

from importlib.util import find_spec
from typing import Any

from floodmark.errors import FloodmarkError
from floodmark.pipeline.location import Location
from floodmark.pipeline.s3.location import S3Location

_S3_NAMES = (
    "s3.endpoint",
    "s3.region",
    "s3.access-key-id",
    "s3.secret-access-key",
    "s3.session-token",
)


def require(purpose: str) -> None:
    if find_spec("pyiceberg") is None:
        raise FloodmarkError(f"{purpose} needs pyiceberg: pip install 'floodmark[iceberg]'")


def file_io(folder: Location) -> Any:
    from pyiceberg.io.pyarrow import PyArrowFileIO

    return PyArrowFileIO(
        folder.access.for_library(folder.bucket, _S3_NAMES)
        if isinstance(folder, S3Location)
        else {}
    )


def named_catalog(name: str) -> Any:
    """It is configured in `.pyiceberg.yaml`, or by the PYICEBERG_CATALOG__ variables."""
    from pyiceberg.catalog import load_catalog

    return load_catalog(name)
