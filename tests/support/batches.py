"""Record batches from kafka-python's builder, which shares no code with ours."""

from kafka.record.default_records import DefaultRecordBatchBuilder

from floodmark.protocol.batch import HEADER_BYTES, LENGTH_END, read_header, seal


def client_batch(records):
    """Each record is a timestamp, a key, a value and a list of headers."""
    builder = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, 2**30)
    for offset, record in enumerate(records):
        builder.append(offset, *record)
    return memoryview(bytearray(builder.build()))


def timed_batch(*timestamps, value=b"v"):
    return client_batch([(timestamp, None, value, []) for timestamp in timestamps])


def altered(batch, records=None, **fields):
    """Return a copy with other records or header fields, under a CRC that matches."""
    body = batch[HEADER_BYTES:] if records is None else records
    copy = memoryview(bytearray(batch[:HEADER_BYTES]) + bytes(body))
    header = read_header(copy)
    for name, value in {"length": len(copy) - LENGTH_END, **fields}.items():
        setattr(header, name, value)
    seal(header, copy)
    return copy
