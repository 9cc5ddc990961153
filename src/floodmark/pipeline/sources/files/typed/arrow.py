"""Arrow's IPC files, which pandas calls Feather, and its IPC streams."""

from typing import Any

import pyarrow
import pyarrow.ipc

from floodmark.pipeline.sources.files.streams import Stream

_FILE_SIGNATURE = b"ARROW1"


def read(stream: Stream) -> Any:
    is_file = stream.read(len(_FILE_SIGNATURE)) == _FILE_SIGNATURE
    stream.seek(0)
    if not is_file:
        return pyarrow.ipc.open_stream(stream)
    file = pyarrow.ipc.open_file(stream)
    return pyarrow.RecordBatchReader.from_batches(
        file.schema, map(file.get_batch, range(file.num_record_batches))
    )
