"""Fixtures for the tests that run real processes. None starts anything until it is asked for."""

import tempfile
from contextlib import ExitStack
from itertools import count

import pytest

from floodmark.console.server import serve_console
from floodmark.pipeline.spark.shared.sockets import ask_all
from tools.rig import Rig

pytest.register_assert_rewrite("tests.support")

TOPIC_NUMBERS = count()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A folder's tests share clusters and a Spark session, so one worker runs them all."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group(item.path.parent.name))
    # The longest folder starts first, and the other worker takes the rest meanwhile.
    items.sort(key=lambda item: item.path.parent.name != "pipeline")


@pytest.fixture(scope="module")
def rig(request):
    """Three nodes for a whole module. A test that stops one must start it again."""
    with Rig(settings=getattr(request.module, "SETTINGS", None)) as running:
        yield running
        logs = [node.log.read_text() for node in running.nodes.processes.values()]
        assert [log for log in logs if "Traceback" in log] == []


@pytest.fixture(scope="module")
def console(rig):
    with serve_console(rig.admin, 0) as address:
        yield address


@pytest.fixture
def topic(rig):
    """A new topic of one partition."""
    name = f"topic-{next(TOPIC_NUMBERS)}"
    rig.create_topic(name)
    return name


@pytest.fixture(autouse=True)
def own_state_folder(tmp_path_factory, monkeypatch):
    """An unfinished reassignment must not be left in the home folder."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "state"))


@pytest.fixture(scope="session", autouse=True)
def own_shared_spark():
    """The tests' commands share a Spark that is not the user's, and that ends with the tests."""
    # Not under pytest's folder, whose path is too long for a socket.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_RUNTIME_DIR", folder)
        patch.delenv("FLOODMARK_SHARED_SPARK", raising=False)
        yield
        ask_all("stop")


@pytest.fixture
def held():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def in_repository(request, monkeypatch):
    """For child processes that import `tools` or `benchmarks`."""
    monkeypatch.chdir(request.config.rootpath)


@pytest.fixture
def kafka(in_repository, tmp_path, held, monkeypatch):
    """Three nodes of Apache Kafka."""
    # At the top, these would load PySpark for every test, and the last escape assertion rewriting.
    from benchmarks.apache_kafka import QUICK_START, ApacheKafka
    from benchmarks.deployment import NODES, Deployment
    from tests.support.java import jdk

    jdk()
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    nodes = Deployment(ApacheKafka(QUICK_START), held)
    nodes.start(*NODES)
    return nodes


@pytest.fixture(scope="session")
def flights(tmp_path_factory):
    """The CSV file of the 336,776 flights."""
    from examples.flights import unpack_flights

    return unpack_flights(tmp_path_factory.mktemp("flights"))
