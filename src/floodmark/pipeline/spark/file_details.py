"""What the file readers must know before Spark reads a file, as Spark's own libraries see it."""

from contextlib import closing
from typing import NamedTuple

from pyspark.sql import SparkSession

from floodmark.pipeline.spark.filesystems import HadoopLocation, hadoop_path
from floodmark.pipeline.spark.jvm import java_class


class ParquetSchema(NamedTuple):
    declaration: str
    nanosecond_columns: tuple[tuple[str, bool], ...]
    """The top-level ones, each with whether it is in UTC."""


def parquet_schema(spark: SparkSession, address: str) -> ParquetSchema:
    file = HadoopLocation.at(spark, address)
    inputs = java_class(spark, "org.apache.parquet.hadoop.util.HadoopInputFile")
    readers = java_class(spark, "org.apache.parquet.hadoop.ParquetFileReader")
    with closing(readers.open(inputs.fromPath(file.path, file.system.getConf()))) as reader:
        message = reader.getFileMetaData().getSchema()
    declaration, nanoseconds = message.toString(), []
    for field in message.getFields() if "(TIMESTAMP(NANOS," in declaration else ():
        annotation = field.getLogicalTypeAnnotation()
        if annotation is not None and annotation.toString().startswith("TIMESTAMP(NANOS,"):
            nanoseconds.append((field.getName(), annotation.isAdjustedToUTC()))
    return ParquetSchema(declaration, tuple(nanoseconds))


def first_bytes(spark: SparkSession, address: str, count: int) -> bytes:
    """Unpack the file exactly if Spark will."""
    file = HadoopLocation.at(spark, address)
    codecs = java_class(spark, "org.apache.hadoop.io.compress.CompressionCodecFactory")
    codec = codecs(file.system.getConf()).getCodec(file.path)
    with closing(file.system.open(file.path)) as stream:
        if codec is None:
            return bytes(stream.readNBytes(count))
        with closing(codec.createInputStream(stream)) as unpacked:
            return bytes(unpacked.readNBytes(count))


def file_uri(spark: SparkSession, address: str) -> str:
    """Return the address as the column `_metadata.file_path` spells it."""
    return str(hadoop_path(spark, address).toUri().toString())


def charset_name(spark: SparkSession, spelling: str) -> str | None:
    charsets = java_class(spark, "java.nio.charset.Charset")
    return str(charsets.forName(spelling).name()) if charsets.isSupported(spelling) else None
