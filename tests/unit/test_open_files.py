import resource

import pytest

from floodmark.cluster.serving import raise_open_file_limit


@pytest.mark.parametrize(
    ("soft", "hard", "accepted", "raised"),
    [
        (1024, 1_000_000, 1_000_000, 65_536),
        (1024, 4096, 4096, 4096),
        (100_000, 100_000, 100_000, None),
        pytest.param(256, resource.RLIM_INFINITY, 24_576, 10_240, id="as on macOS"),
    ],
)
def test_the_limit_rises_as_far_as_the_system_lets_it(monkeypatch, soft, hard, accepted, raised):
    def set_limit(_, limits):
        if limits[0] > accepted:
            raise ValueError("current limit exceeds maximum limit")

    monkeypatch.setattr(resource, "getrlimit", lambda _: (soft, hard))
    monkeypatch.setattr(resource, "setrlimit", set_limit)
    assert raise_open_file_limit() == raised
