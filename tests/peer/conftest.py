import pytest

from benchmarks.apache_kafka import run_tool
from tests.support.java import jdk


@pytest.fixture
def tool(rig):
    """Run one of Apache Kafka's tools against the cluster, and return what it printed."""
    jdk()

    def run(name, *arguments, then=(), succeeds=True, standard_input=""):
        server = ("--bootstrap-server", rig.bootstrap_servers)
        done = run_tool(
            f"org.apache.kafka.tools.{name}",
            *arguments,
            *server,
            *then,
            standard_input=standard_input,
        )
        assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
        return done.stdout if succeeds else done.stdout + done.stderr

    return run
