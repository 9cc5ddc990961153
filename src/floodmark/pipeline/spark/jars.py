"""Download jars once, with the resolver that Spark ships (Ivy), and keep them."""

import fcntl
import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

import pyspark

from floodmark.errors import FloodmarkError, UsageError, warn
from floodmark.pipeline.identifiers import short_hash
from floodmark.pipeline.spark.java import find_java

_PACKAGE = Path(pyspark.__file__).parent
# spark-submit imports PySpark from a zip file, and says where the rest of Spark is.
SPARK_HOME = _PACKAGE if (_PACKAGE / "jars").is_dir() else Path(os.environ.get("SPARK_HOME", ""))
FOLDER_VARIABLE = "FLOODMARK_JARS"
CONNECTOR = "spark-sql-kafka-0-10_2.13"
_AWS_SDK = "2.59.7"
_AWS_MODULES = ("s3", "s3-transfer-manager", "sts", "sso", "ssooidc", "apache-client")
_NOT_FOR_S3 = ("bundle", "apache5-client", "wildfly-openssl", "amazon-s3-encryption-client-java")
_IVY_CAUSES = r"Host \S+ not found|Server access error.*|module not found.*|\[(FAILED|NOT FOUND).*"


def connector_jars() -> list[Path]:
    """Return Spark's Kafka connector, and those of its dependencies that Spark lacks."""
    if folder := os.environ.get(FOLDER_VARIABLE):
        jars = _jars_in(Path(folder).absolute())
        wanted = f"{CONNECTOR}-{pyspark.__version__}.jar"
        if not any(jar.name.endswith(wanted) for jar in jars):
            raise UsageError(f"{FOLDER_VARIABLE} names {folder}, which does not hold {wanted}")
        return jars

    coordinate = f"org.apache.spark:{CONNECTOR}:{pyspark.__version__}"
    try:
        return _cached("connector", [coordinate], excluded=_bundled())
    except FloodmarkError as error:
        raise FloodmarkError(
            f"{error}; without a network, set {FOLDER_VARIABLE} to a folder of the connector's jars"
        ) from error


def module_jars(name: str) -> list[Path]:
    """Return `spark-avro` or `spark-protobuf`. A folder of jars has them already, or not at all."""
    if os.environ.get(FOLDER_VARIABLE):
        return []
    return _cached(name, [f"org.apache.spark:spark-{name}_2.13:{pyspark.__version__}"], _bundled())


def s3_jars(hadoop_version: str) -> list[Path]:
    """Hadoop asks for the whole of AWS's SDK, 650 MB, of which these modules will do."""
    if folder := os.environ.get(FOLDER_VARIABLE):
        raise UsageError(
            f"{FOLDER_VARIABLE} names {folder}, which lacks hadoop-aws-{hadoop_version}.jar"
        )
    if not _jars_in(cache_folder() / "s3"):
        warn("fetching what Spark needs for S3 (14 MB), this once")
    sdk = (f"software.amazon.awssdk:{name}:{_AWS_SDK}" for name in _AWS_MODULES)
    return _cached(
        "s3", [f"org.apache.hadoop:hadoop-aws:{hadoop_version}", *sdk], [*_bundled(), *_NOT_FOR_S3]
    )


def resolve(coordinates: Sequence[str]) -> list[Path]:
    """Return the jars of Maven coordinates (GROUP:ARTIFACT:VERSION), with all that they need."""
    for coordinate in coordinates:
        if not re.fullmatch(r"[\w.-]+:[\w.-]+:[\w.-]+", coordinate):
            raise UsageError(f"{coordinate!r} is not of the form GROUP:ARTIFACT:VERSION")
    name = short_hash(" ".join(sorted(coordinates)))
    return _cached(name, coordinates, excluded=())


def cache_folder() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
    return cache / "floodmark" / f"pyspark-{pyspark.__version__}"


def _bundled() -> list[str]:
    return [re.sub(r"-\d+\.\d.*", "", jar.stem) for jar in _jars_in(SPARK_HOME / "jars")]


def _jars_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.jar"))


def _cached(name: str, coordinates: Sequence[str], excluded: Sequence[str]) -> list[Path]:
    """The folder appears by a rename once it is complete, so whatever is found there is whole."""
    folder = cache_folder() / name
    if jars := _jars_in(folder):
        return jars

    scratch = folder.with_suffix(".partial")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not _jars_in(folder):
                shutil.rmtree(scratch, ignore_errors=True)
                scratch.mkdir()
                try:
                    _download(coordinates, excluded, scratch, lock.fileno()).rename(folder)
                finally:
                    shutil.rmtree(scratch, ignore_errors=True)
    except OSError as error:
        raise FloodmarkError(f"cannot keep jars in {folder.parent}: {error.strerror}") from error
    return _jars_in(folder)


def _download(
    coordinates: Sequence[str], excluded: Sequence[str], scratch: Path, lock_descriptor: int
) -> Path:
    ElementTree(_ivy_module(coordinates, excluded)).write(scratch / "ivy.xml")
    ElementTree(_ivy_settings()).write(scratch / "settings.xml")
    command = [
        str(find_java()),
        "-XX:TieredStopAtLevel=1",
        "-Djava.net.useSystemProxies=true",
        "-Divy.maven.lookup.sources=false",
        "-Divy.maven.lookup.javadoc=false",
        *("-jar", str(next((SPARK_HOME / "jars").glob("ivy-*.jar")))),
        *("-settings", "settings.xml", "-ivy", "ivy.xml", "-cache", "cache", "-warn"),
        *("-retrieve", "jars/[artifact]-[revision](-[classifier]).[ext]"),
    ]
    # Ivy inherits the lock: if we are killed, nobody reuses the folder while it still writes there.
    ivy = subprocess.run(
        command,
        cwd=scratch,
        pass_fds=[lock_descriptor],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    if ivy.returncode != 0 or not _jars_in(scratch / "jars"):
        cause = re.search(_IVY_CAUSES, ivy.stdout)
        reason = cause[0] if cause else ivy.stdout.strip().partition("\n")[0]
        raise FloodmarkError(f"cannot download {', '.join(coordinates)}: {reason}")
    return scratch / "jars"


def _ivy_module(coordinates: Sequence[str], excluded: Sequence[str]) -> Element:
    module = Element("ivy-module", version="2.0")
    SubElement(module, "info", organisation="floodmark", module="jars")
    dependencies = SubElement(module, "dependencies", defaultconf="default->default")
    for coordinate in coordinates:
        group, artifact, version = coordinate.split(":")
        SubElement(dependencies, "dependency", org=group, name=artifact, rev=version)
    for artifact in excluded:
        SubElement(dependencies, "exclude", module=artifact)
    return module


def _ivy_settings() -> Element:
    settings = Element("ivysettings")
    SubElement(settings, "settings", defaultResolver="maven")
    resolvers = SubElement(settings, "resolvers")
    maven = SubElement(resolvers, "ibiblio", name="maven", m2compatible="true")
    # The variable by which Spark itself is pointed at a mirror.
    if mirror := os.environ.get("DEFAULT_ARTIFACT_REPOSITORY"):
        maven.set("root", mirror)
    return settings
