"""The pytest plugin. It imports nothing more of Floodmark until a test asks for a cluster."""

from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from floodmark import Cluster

_CLUSTER: "pytest.StashKey[Cluster]" = pytest.StashKey()


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "kafka_cluster(brokers=3, controllers=3, settings={}): shapes the kafka_cluster fixture",
    )


@pytest.fixture
def kafka_cluster(request: pytest.FixtureRequest) -> Iterator["Cluster"]:
    """A running `floodmark.Cluster` of this test's own, with short timeouts."""
    from floodmark import Cluster
    from floodmark.testing import SHORT_TIMEOUTS

    marker = request.node.get_closest_marker("kafka_cluster")
    arguments, options = (marker.args, dict(marker.kwargs)) if marker else ((), {})
    options["settings"] = {**SHORT_TIMEOUTS, **(options.get("settings") or {})}
    with Cluster(*arguments, **options) as cluster:
        request.node.stash[_CLUSTER] = cluster
        yield cluster


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, object, None]:
    report = (yield).get_result()  # type: ignore[attr-defined]
    if report.failed and report.when != "teardown" and _CLUSTER in item.stash:
        report.sections.append(("kafka_cluster timeline", item.stash[_CLUSTER].timeline()))
