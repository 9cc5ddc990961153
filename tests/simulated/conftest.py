from contextlib import ExitStack

import pytest

from tests.support.operating import configure
from tests.support.scenario import Scenario


@pytest.fixture
def simulate():
    """Start a simulated cluster. The voter runs apart, unless a test lists brokers as voters."""
    with ExitStack() as running:

        def start(
            brokers=(1, 2, 3),
            voters=(9,),
            seed=0,
            started=True,
            spares=(),
            lists_voters=True,
            **settings,
        ):
            # These nodes have no racks, and most schedules are about what a power cut takes.
            settings.setdefault("log_sync_before_commit", "false")
            named = {name.replace("_", "."): str(value) for name, value in settings.items()}
            sim = running.enter_context(
                Scenario(seed, brokers, voters, named, spares=spares, lists_voters=lists_voters)
            )
            # pytest shows this only for a test that failed.
            running.callback(lambda: print(sim.story()))
            if started:
                sim.start()
            return sim

        yield start


@pytest.fixture
def sim(simulate):
    return simulate()


@pytest.fixture
def orders(sim):
    """Replicas [1, 2, 3], led by 1, with min.insync.replicas=2."""
    return sim.create_partition()


@pytest.fixture
def pair(sim):
    """Replicas [1, 2], led by 1. Neither commits alone, so both always stay eligible."""
    return sim.create_partition(replicas=(1, 2))


@pytest.fixture(params=["topic", "cluster"])
def change(sim, request):
    """Changes a setting of `orders`, itself or through its broker-wide form."""

    def changed(name, broker_name, value):
        topic, name = ("orders", name) if request.param == "topic" else (None, broker_name)
        assert not configure(sim, topic, **{name: value})
        sim.await_metadata()

    return changed
