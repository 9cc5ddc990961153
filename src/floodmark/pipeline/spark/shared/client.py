"""A command's side: find or start the server, and drive a session in its JVM."""

import json
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from py4j.java_gateway import JavaObject  # type: ignore[import-untyped]
from pyspark import SparkContext
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession

from floodmark.errors import FloodmarkError
from floodmark.pipeline.progress import Progress
from floodmark.pipeline.spark.errors import spark_errors
from floodmark.pipeline.spark.launch import new_context, prerequisites
from floodmark.pipeline.spark.shared import sockets
from floodmark.pipeline.spark.shared.specification import Specification

IDLE_SECONDS = 600.0
# Each takes about a gigabyte. Beyond these, the ones that were started first end when idle.
MAX_SERVERS = 2
# A server may end for being idle just as it is asked.
_ATTEMPTS = 3


@contextmanager
def shared_spark(specification: Specification, progress: Progress) -> Iterator[SparkSession]:
    """Yield a new session. Spark's errors leave the block as FloodmarkError."""
    path = sockets.socket_path(specification.name)
    for _ in range(_ATTEMPTS):
        with closing(_connect(path, specification, progress)) as connection:
            connection.send({"request": "session"})
            if (reply := connection.receive()) is None:
                continue
            if "error" in reply:
                raise FloodmarkError(reply["error"])
            with spark_errors(), _attached(reply["port"], reply["secret"]) as spark:
                yield spark
            return
    raise FloodmarkError("the shared Spark ends as soon as it starts: try --no-shared-spark")


def _connect(path: Path, specification: Specification, progress: Progress) -> sockets.Connection:
    with sockets.locked(path.parent):
        if connection := sockets.connect(path):
            return connection
    # Done here, a download shows its progress, and a missing Java its message.
    java, _ = prerequisites(progress)
    with sockets.locked(path.parent):
        if (connection := sockets.connect(path)) is None:
            _retire_oldest(path.parent)
            _start_server(path, specification, java)
            connection = sockets.connect(path)
    if connection is None:
        raise FloodmarkError("the shared Spark did not start: try --no-shared-spark")
    return connection


def _retire_oldest(folder: Path) -> None:
    newest_first = sorted(folder.glob("*.sock"), key=os.path.getmtime, reverse=True)
    for connection in list(filter(None, map(sockets.connect, newest_first)))[MAX_SERVERS - 1 :]:
        connection.send({"request": "retire"})


def _start_server(path: Path, specification: Specification, java: Path) -> None:
    """The server inherits a socket that listens already, so requests wait there while it starts."""
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        listener.listen()
        more = {"PATH": os.environ.get("PATH", os.defpath), "JAVA_HOME": str(java.parent.parent)}
        server = subprocess.Popen(
            [sys.executable, "-P", "-m", "floodmark.pipeline.spark.shared.server"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
            cwd=specification.folder,
            env={**specification.environment, **more},
            start_new_session=True,
        )
        start = {
            "listener": listener.fileno(),
            "master": specification.master,
            "settings": specification.settings,
            "idle_seconds": IDLE_SECONDS,
        }
    # If it ends before this process does, it must not stay as a zombie.
    threading.Thread(target=server.wait, daemon=True).start()
    assert server.stdin is not None
    with suppress(BrokenPipeError), server.stdin:
        server.stdin.write(json.dumps(start).encode())


@contextmanager
def _attached(port: int, secret: str) -> Iterator[SparkSession]:
    gateway = _gateway(port, secret)
    try:
        java_session = JavaObject("session", gateway._gateway_client)
        context = new_context(gateway, gateway.jvm.JavaSparkContext(java_session.sparkContext()))
        context.pythonExec = os.environ.get("PYSPARK_PYTHON", sys.executable)
        # Spark's scheduler would report to this process after each Python task, and so every
        # command would wait while this one is suspended. The pipeline has no accumulators.
        context._javaAccumulator = None
        yield SparkSession(context, java_session)
    finally:
        _detach(gateway)


def _gateway(port: int, secret: str) -> Any:
    """PySpark joins a running JVM when these variables are set, as under spark-submit."""
    variables = {"PYSPARK_GATEWAY_PORT": str(port), "PYSPARK_GATEWAY_SECRET": secret}
    os.environ.update(variables)
    try:
        return launch_gateway()  # type: ignore[no-untyped-call]
    finally:
        for name in variables:
            del os.environ[name]


def _detach(gateway: Any) -> None:
    """Make PySpark forget the session without stopping it, so that another can follow."""
    context = SparkContext._active_spark_context
    if context is not None and context._accumulatorServer is not None:
        # It takes half a second to notice.
        threading.Thread(target=context._accumulatorServer.shutdown, daemon=True).start()
    SparkContext._active_spark_context = SparkContext._gateway = SparkContext._jvm = None
    SparkSession._instantiatedSession = SparkSession._activeSession = None
    # Py4J would tell the JVM of each object that Python frees from here on.
    gateway._gateway_client.is_connected = False
