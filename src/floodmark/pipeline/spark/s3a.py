"""Lets a session's tasks read and write S3, through Hadoop's S3A and a few modules of AWS's SDK."""

import functools
from typing import Any

from pyspark.sql import SparkSession

from floodmark.pipeline.s3.access import Access
from floodmark.pipeline.spark.errors import SPARK_ERRORS, spark_errors
from floodmark.pipeline.spark.jars import s3_jars
from floodmark.pipeline.spark.jvm import java_class, session_state
from floodmark.pipeline.spark.settings import is_local

_PROVIDER = "aws.credentials.provider"
# Spark hands the keys in its own environment to the first two. The last reads AWS's files too.
_PROVIDERS = (
    "org.apache.hadoop.fs.s3a.TemporaryAWSCredentialsProvider",
    "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
    "software.amazon.awssdk.auth.credentials.DefaultCredentialsProvider",
)
# S3A's buffer on disk works only with the local file system that writes checksum files.
_UPLOADS = {
    "fast.upload.buffer": "array",
    "fast.upload.active.blocks": "2",
    "multipart.size": "16M",
}
_access = functools.cache(Access)


@functools.lru_cache(maxsize=64)
def prepare_bucket(spark: SparkSession, bucket: str) -> Access:
    """Whatever the user has set for S3A stays, and holds for the driver's own requests too."""
    with spark_errors("cannot set Spark up for S3"):
        settings = session_state(spark).newHadoopConf()

        def given(name: str) -> str | None:
            for key in (f"fs.s3a.bucket.{bucket}.{name}", f"fs.s3a.{name}"):
                if list(settings.getPropertySources(key) or ()) not in ([], ["core-default.xml"]):
                    return str(settings.get(key))
            return None

        endpoint = given("endpoint")
        if endpoint and "://" not in endpoint:
            endpoint = (
                f"{'http' if given('connection.ssl.enabled') == 'false' else 'https'}://{endpoint}"
            )
        access = _access(endpoint, given("access.key"), given("secret.key"), given("session.token"))
        ours = {
            _PROVIDER: ",".join(_PROVIDERS),
            "endpoint.region": access.region_of(bucket),
            "retry.limit": "3",
        }
        ours |= _UPLOADS
        if access.own_endpoint is not None:
            ours |= {"endpoint": access.own_endpoint, "path.style.access": "true"}
        for name, value in ours.items():
            if given(name) is None:
                spark.conf.set(f"fs.s3a.bucket.{bucket}.{name}", value)
        _add_jars(spark, settings.getClassLoader())
    return access


def _add_jars(spark: SparkSession, loader: Any) -> None:
    """Hadoop looks for a file system with the class loader that Spark had at its start."""
    try:
        loader.loadClass("org.apache.hadoop.fs.s3a.S3AFileSystem")
    except SPARK_ERRORS:
        for jar in s3_jars(java_class(spark, "org.apache.hadoop.util.VersionInfo").getVersion()):
            loader.addURL(java_class(spark, "java.net.URL")(jar.as_uri()))
            if not is_local(spark.sparkContext.master):
                session_state(spark).resourceLoader().addJar(jar.as_uri())
