import inspect

import pytest

from tests.support.hosts import SimulatedHost


@pytest.fixture
def host():
    host = SimulatedHost()
    yield host
    host.close()


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Run a test that is a coroutine on its host's event loop."""
    if not inspect.iscoroutinefunction(pyfuncitem.obj):
        return None
    names, values = inspect.signature(pyfuncitem.obj).parameters, pyfuncitem.funcargs
    values["host"].run(pyfuncitem.obj(**{name: values[name] for name in names}))
    return True
