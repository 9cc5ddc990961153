"""ORC files."""

from typing import Any

import pyarrow
import pyarrow.orc

from floodmark.pipeline.sources.files.streams import Stream


def read(stream: Stream) -> Any:
    file = pyarrow.orc.ORCFile(stream)
    return pyarrow.RecordBatchReader.from_batches(
        file.schema, map(file.read_stripe, range(file.nstripes))
    )
