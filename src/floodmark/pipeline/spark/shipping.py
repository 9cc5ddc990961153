"""Get Floodmark's code to executors that do not have it installed."""

import atexit
import functools
import importlib.util
import os
import pickle
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from pyspark import SparkFiles
from pyspark.sql import SparkSession

from floodmark.admin.properties_files import command_config
from floodmark.config.client import COMMAND_CONFIG_VARIABLE
from floodmark.pipeline.spark.launch import is_local
from floodmark.pipeline.spark.python_workers import prepare_for_next_task

# What tasks import, apart from pyarrow, which Spark itself needs on every executor.
_LIBRARIES = ("cramjam", "fastcrc", "msgspec")
_ARCHIVE = "floodmark-code.zip"
_supplied_applications: set[str] = set()

Argument = TypeVar("Argument")
Result = TypeVar("Result")


def shipped(
    spark: SparkSession, function: Callable[[Argument], Result]
) -> Callable[[Argument], Result]:
    """Return a function that an executor can load before it has any of our modules."""
    context, task = spark.sparkContext, functools.partial(_as_task, function, command_config())
    if is_local(context.master):
        return lambda argument: task(argument)
    if context.applicationId not in _supplied_applications:
        # Python cannot import compiled modules from a zip file, and Spark unpacks archives.
        context.addArchive(str(_archive()))
        _supplied_applications.add(context.applicationId)
    pickled, archive = pickle.dumps(task), _ARCHIVE

    # This is pickled with its annotations, so they must not name anything of ours.
    def run(argument: Any) -> Any:
        ours, libraries = (SparkFiles.get(f"{archive}/{name}") for name in ("ours", "libraries"))
        if ours not in sys.path:
            # Our code must be the driver's version. An executor's own libraries suit its platform.
            sys.path[:] = [ours, *sys.path, libraries]
        return pickle.loads(pickled)(argument)

    return run


def _as_task(
    function: Callable[[Argument], Result], secured_by: str | None, argument: Argument
) -> Result:
    prepare_for_next_task()
    # Only the path travels, so that no secret is in a plan or crosses Spark's connections.
    os.environ[COMMAND_CONFIG_VARIABLE] = secured_by or ""
    return function(argument)


@functools.cache
def _archive() -> Path:
    folder = tempfile.mkdtemp(prefix="floodmark-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    with zipfile.ZipFile(Path(folder, _ARCHIVE), "w") as archive:
        for name in ("floodmark", *_LIBRARIES):
            found = importlib.util.find_spec(name)
            assert found is not None and found.origin is not None
            package = Path(found.origin).parent
            for file in package.rglob("*"):
                if file.suffix in (".py", ".so"):
                    shelf = "ours" if name == "floodmark" else "libraries"
                    archive.write(file, shelf / file.relative_to(package.parent))
    return Path(folder, _ARCHIVE)
