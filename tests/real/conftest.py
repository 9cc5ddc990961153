import pytest

from tests.support.wire import to_leader


@pytest.fixture
def leader(rig, topic):
    """A connection to the leader of `topic`."""
    with to_leader(rig, topic) as connection:
        yield connection
