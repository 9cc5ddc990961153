"""Opens Delta and Iceberg tables with their own libraries, for sources and sinks alike."""

from floodmark.errors import UsageError
from floodmark.pipeline.location import LocalLocation, Location
from floodmark.pipeline.s3.location import S3Location


def within_reach(folder: Location) -> Location:
    if not isinstance(folder, LocalLocation | S3Location):
        raise UsageError(
            f"a Delta or Iceberg table must be in a local folder or on S3, and {folder} is not"
        )
    return folder
