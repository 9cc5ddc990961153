"""Get Floodmark's code to executors, and to a Connect server, that do not have it installed."""

import atexit
import functools
import importlib.util
import io
import os
import pickle
import shutil
import sys
import tempfile
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

from pyspark import SparkFiles
from pyspark.sql import Column, DataFrame, SparkSession, functions
from pyspark.sql.types import StructType

from floodmark.client.properties_files import command_config
from floodmark.config.client import COMMAND_CONFIG_VARIABLE
from floodmark.pipeline.spark.jvm import is_connect
from floodmark.pipeline.spark.launch import ignoring_pandas_warning
from floodmark.pipeline.spark.python_workers import prepare_for_next_task
from floodmark.pipeline.spark.settings import is_local

# What tasks import, apart from pyarrow and pandas, which Spark itself needs on every executor.
_LIBRARIES = (
    *("cramjam", "fastcrc", "msgspec"),
    *("bs4", "soupsieve", "typing_extensions", "fastavro", "fastexcel", "python_calamine"),
    *("google.protobuf", "google._upb", "google.type", "grpc_tools", "jsonschema_rs"),
)
_ARCHIVE = "floodmark-code.zip"
_supplied: set[str] = set()
"""The applications and Connect sessions whose executors have the archive."""

Result = TypeVar("Result")


def map_in_arrow(
    table: DataFrame, function: Callable[[Iterable[Any]], Iterator[Any]], columns: str | StructType
) -> DataFrame:
    with ignoring_pandas_warning():
        return table.mapInArrow(for_executors(table.sparkSession, function), columns)


def arrow_function(
    spark: SparkSession, function: Callable[[Iterable[Any]], Iterator[Any]], result: str
) -> Callable[[Column], Column]:
    """Return a function of one column, whose Arrow arrays a task hands to `function`."""
    with ignoring_pandas_warning():
        # Type hints would have to name pyarrow, which a command need not load.
        warnings.filterwarnings("ignore", "It is preferred to specify type hints")
        udfs: Any = functions  # Its type stubs lack these two.
        made = udfs.arrow_udf(for_executors(spark, function), result, udfs.ArrowUDFType.SCALAR_ITER)
    return cast(Callable[[Column], Column], made)


def for_executors(spark: SparkSession, function: Callable[..., Result]) -> Callable[..., Result]:
    """Return a function that an executor can load before it has any of our modules."""
    task = functools.partial(_in_worker, function, command_config())
    if not is_connect(spark) and is_local(spark.sparkContext.master):
        return lambda argument: task(argument)
    _supply(spark)
    archive = _ARCHIVE
    return _loading_first(pickle.dumps(task), lambda: SparkFiles.get(archive))


def for_driver(spark: SparkSession, function: Callable[..., Result]) -> Callable[..., Result]:
    """Under Connect, `foreachBatch` runs in a process on the server, which gets no archives."""
    if not is_connect(spark):
        return function
    _supply(spark)
    content = _archive().read_bytes()

    def unpack() -> str:
        folder = tempfile.mkdtemp(prefix="floodmark-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        zipfile.ZipFile(io.BytesIO(content)).extractall(folder)
        return folder

    callback = functools.partial(_on_server, function, command_config())
    return _loading_first(pickle.dumps(callback), unpack)


def _loading_first(pickled: bytes, find_code: Callable[[], str]) -> Callable[..., Any]:
    loaded: list[Callable[..., Any]] = []

    # This is pickled with its annotations, so they must not name anything of ours.
    def run(first: Any, *others: Any) -> Any:
        if not loaded:
            folder = find_code()
            ours, libraries = (os.path.join(folder, name) for name in ("ours", "libraries"))
            if ours not in sys.path:
                # Our code must be the driver's version. Installed libraries suit their platform.
                sys.path[:] = [ours, *sys.path, libraries]
            loaded.append(pickle.loads(pickled))
        return loaded[0](first, *others)

    return run


def _in_worker(function: Callable[..., Result], secured_by: str | None, *arguments: Any) -> Result:
    prepare_for_next_task()
    # Only the path travels, so that no secret is in a plan or crosses Spark's connections.
    os.environ[COMMAND_CONFIG_VARIABLE] = secured_by or ""
    return function(*arguments)


def _on_server(
    function: Callable[..., Result], secured_by: str | None, table: DataFrame, batch: int
) -> Result:
    # The stream's session is a copy of the program's, with its archive.
    _supplied.add(_recipient(table.sparkSession))
    return _in_worker(function, secured_by, table, batch)


def _recipient(spark: SparkSession) -> str:
    if is_connect(spark):
        return str(spark.session_id)  # type: ignore[attr-defined]
    return spark.sparkContext.applicationId


def _supply(spark: SparkSession) -> None:
    if (recipient := _recipient(spark)) not in _supplied:
        # Python cannot import compiled modules from a zip file, and Spark unpacks archives.
        if is_connect(spark):
            spark.addArtifacts(str(_archive()), archive=True)
        else:
            spark.sparkContext.addArchive(str(_archive()))
        _supplied.add(recipient)


@functools.cache
def _archive() -> Path:
    folder = tempfile.mkdtemp(prefix="floodmark-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    with zipfile.ZipFile(Path(folder, _ARCHIVE), "w") as archive:
        for name in ("floodmark", *_LIBRARIES):
            found = importlib.util.find_spec(name)
            assert found is not None
            package = Path(next(iter(found.submodule_search_locations or [str(found.origin)])))
            for file in package.rglob("*") if package.is_dir() else [package]:
                if file.suffix in (".py", ".so"):
                    top = "ours" if name == "floodmark" else "libraries"
                    archive.write(file, top / file.relative_to(package.parents[name.count(".")]))
    return Path(folder, _ARCHIVE)
