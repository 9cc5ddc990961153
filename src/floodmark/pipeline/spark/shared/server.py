"""The process that owns the shared JVM. A command starts it; see `client.py`."""

import json
import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path

from floodmark.errors import FloodmarkError
from floodmark.pipeline.jobs.warm_up import warm_up
from floodmark.pipeline.progress import Progress
from floodmark.pipeline.spark.errors import spark_errors
from floodmark.pipeline.spark.jvm import java_class
from floodmark.pipeline.spark.launch import Launch, launched
from floodmark.pipeline.spark.shared import sockets

SETTINGS = {
    # With it, each session has its own Python workers and its own cache of generated code.
    "spark.sql.artifact.isolation.enabled": "false",
    "spark.sql.codegen.cache.maxEntries": "500",
    # A state store that stayed loaded would write to its checkpoint after its command has ended.
    "spark.sql.streaming.stateStore.unloadOnCommit": "true",
    # What a command leaves in the JVM goes soon, since nothing else ends it.
    "spark.kafka.consumer.cache.timeout": "20s",
    "spark.kafka.consumer.cache.evictorThreadRunInterval": "10s",
    "spark.kafka.consumer.fetchedData.cache.timeout": "20s",
    "spark.kafka.consumer.fetchedData.cache.evictorThreadRunInterval": "10s",
    "spark.cleaner.periodicGC.interval": "5min",
    "spark.sql.ui.retainedExecutions": "10",
    "spark.ui.retainedJobs": "50",
    "spark.ui.retainedStages": "50",
    # The JVM's own ports are on loopback, where other users could reach them.
    "spark.authenticate": "true",
    # A small command need not wait until a large one has ended.
    "spark.scheduler.mode": "FAIR",
}
_POLL_SECONDS = 0.2
_STOP_SECONDS = 10


class Server:
    def __init__(self, listener: socket.socket, launch: Launch, idle_seconds: float) -> None:
        self._listener, self._launch, self._idle_seconds = listener, launch, idle_seconds
        self._path = Path(listener.getsockname())
        self._lock = threading.Lock()
        self._commands = 0
        self._started_at = self._idle_since = time.time()
        self._spark_version = launch.spark.version
        self._is_retiring = self._is_stopping = False

    def serve(self) -> None:
        self._listener.settimeout(_POLL_SECONDS)
        warm_up(self._launch)
        while not self._should_end():
            with suppress(TimeoutError):
                connection = sockets.Connection(self._listener.accept()[0])
                threading.Thread(target=self._answer, args=[connection], daemon=True).start()

    def _should_end(self) -> bool:
        with self._lock:
            has_timed_out = time.time() - self._idle_since >= self._idle_seconds
            is_unwanted = has_timed_out or self._is_retiring or not self._path.exists()
            self._is_stopping |= is_unwanted and not self._commands
            return self._is_stopping or not self._is_usable()

    def _is_usable(self) -> bool:
        return self._launch.jvm.poll() is None and self._launch.scratch.exists()

    def _answer(self, connection: sockets.Connection) -> None:
        with closing(connection):
            match (connection.receive() or {}).get("request"):
                case "session":
                    self._serve_command(connection)
                case "status":
                    connection.send(self._state())
                case "retire":
                    self._is_retiring = True
                case "stop":
                    connection.send(self._state())
                    self._is_stopping = True
                    # The asker waits for the connection to close, which it does with this process.
                    connection.receive()

    def _state(self) -> dict[str, object]:
        spark = self._launch.spark
        idle = 0 if self._commands else time.time() - self._idle_since
        return {
            "pid": os.getpid(),
            "floodmark": version("floodmark"),
            "spark": self._spark_version,
            "master": spark.sparkContext.master,
            "commands": self._commands,
            "up_seconds": round(time.time() - self._started_at),
            "ends_in_seconds": None if self._commands else round(self._idle_seconds - idle),
        }

    def _serve_command(self, connection: sockets.Connection) -> None:
        with self._lock:
            if self._is_stopping or not self._is_usable():
                return
            self._commands += 1
        try:
            with spark_errors("the shared Spark failed"), self._session() as address:
                connection.send(address)
                connection.receive()
        except FloodmarkError as error:
            if self._launch.spark._jsparkSession.sparkContext().isStopped():
                # As after running out of memory. Without a reply, the command starts another.
                self._is_stopping = True
            else:
                connection.send({"error": f"{error}; `floodmark spark stop` ends it"})
        finally:
            with self._lock:
                self._commands -= 1
                self._idle_since = time.time()

    @contextmanager
    def _session(self) -> Iterator[dict[str, object]]:
        """Yield the way to a new session. Whatever runs in it is cancelled when the block ends."""
        spark = self._launch.spark
        session = spark._jsparkSession.newSession()
        context, group = session.sparkContext(), session.sessionUUID()
        # A gateway serves one Python process: it holds that one's objects, and calls it back.
        gateway = java_class(spark, "org.apache.spark.api.python.Py4JServer")(context.conf())
        gateway.server().getJavaServer().getGateway().putObject("session", session)
        gateway.start()
        try:
            yield {"port": gateway.getListeningPort(), "secret": gateway.secret()}
        finally:
            context.cancelJobGroupAndFutureJobs(group)
            gateway.shutdown()
            for query in session.streams().active():
                query.stop()


def _close(listener: socket.socket) -> None:
    path = Path(listener.getsockname())
    with suppress(FileNotFoundError), sockets.locked(path.parent):
        listener.close()
        # Connecting removes the socket only if no newer server has taken its name.
        sockets.connect(path)


def _kill_later(launch: Launch) -> None:
    timer = threading.Timer(_STOP_SECONDS, launch.jvm.kill)
    timer.daemon = True
    timer.start()


def _refuse_waiting(listener: socket.socket, error: FloodmarkError) -> None:
    listener.setblocking(False)
    with suppress(BlockingIOError):
        while True:
            with closing(sockets.Connection(listener.accept()[0])) as connection:
                connection.receive()
                connection.send({"error": str(error)})


def main() -> None:
    logging.disable()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    start = json.load(sys.stdin)
    listener = socket.socket(fileno=start["listener"])
    listener.set_inheritable(False)
    settings = SETTINGS | start["settings"]
    with suppress(KeyboardInterrupt), ExitStack() as held:
        try:
            launch = held.enter_context(launched(start["master"], settings, Progress()))
            Server(listener, launch, start["idle_seconds"]).serve()
            # A JVM that hangs would never answer the request to stop.
            held.callback(_kill_later, launch)
        except FloodmarkError as error:
            _refuse_waiting(listener, error)
        finally:
            _close(listener)


if __name__ == "__main__":
    main()
