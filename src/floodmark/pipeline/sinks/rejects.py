"""The folder for bad records: JSON Lines, with each record's bytes, its place and the reason."""

from typing import Self

from pyspark.sql import DataFrame, functions

from floodmark.pipeline.location import Location
from floodmark.pipeline.sinks.folder import OutputFolder


class Rejects:
    """Several jobs and runs can share a folder."""

    def __init__(self, folder: Location, job_id: str) -> None:
        folder.names()  # fails now, not at the first bad record, if this is a file
        self._output = OutputFolder(folder, f"rejects-{job_id}")

    @classmethod
    def at(cls, folder: Location | None, job_id: str) -> Self | None:
        return None if folder is None else cls(folder, job_id)

    def retract(self, batch: int) -> None:
        self._output.retract(batch)

    def write(self, rejects: DataFrame, batch: int) -> None:
        text = functions.make_valid_utf8(functions.col("bytes").cast("string"))
        writer = rejects.withColumn("text", text).repartition(1).write
        with self._output.staged(writer.json) as staged:
            self._output.publish(staged, batch)
