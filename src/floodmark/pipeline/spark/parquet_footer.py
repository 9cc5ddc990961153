"""A Parquet file's footer, as Spark's own library sees it."""

from contextlib import closing

from pyspark.sql import SparkSession

from floodmark.pipeline.spark.filesystems import HadoopLocation
from floodmark.pipeline.spark.jvm import java_class


def declared_columns(spark: SparkSession, address: str) -> str:
    file = HadoopLocation.at(spark, address)
    inputs = java_class(spark, "org.apache.parquet.hadoop.util.HadoopInputFile")
    readers = java_class(spark, "org.apache.parquet.hadoop.ParquetFileReader")
    with closing(readers.open(inputs.fromPath(file.path, file.system.getConf()))) as reader:
        return str(reader.getFileMetaData().getSchema().toString())
