"""The first seeds of each fuzzer. `make fuzz` runs them for ten minutes each."""

from random import Random

import pytest

from tests.fuzz import batches, frames, segments, settings


@pytest.mark.parametrize(
    ("fuzzer", "seeds", "reached"),
    [
        (frames, 3000, {"0 served", "3 served", "kept out"}),
        (batches, 5000, {"accepted", "CORRUPT_MESSAGE", "INVALID_RECORD", "INVALID_TIMESTAMP"}),
        (segments, 500, {"whole", "cut short", "corrupt"}),
        (settings, 2000, {"accepted", "refused"}),
    ],
    ids=["frames", "batches", "segments", "settings"],
)
def test_the_first_seeds_find_no_fault(fuzzer, seeds, reached):
    assert {fuzzer.trial(Random(seed)) for seed in range(seeds)} >= reached
