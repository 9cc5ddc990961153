"""docs/compatibility.md says what the code does."""

import re

from tests.support.samples import SAMPLES
from tools.generate_compatibility import GENERATED, PAGE, refreshed, requests


def test_the_tables_are_current():
    page = PAGE.read_text()
    assert len(GENERATED.findall(page)) == 3
    assert page == refreshed(page), "run: python -m tools.generate_compatibility"


def test_the_requests_are_those_that_a_broker_advertises():
    listed = re.findall(r"^\| ([A-Z]\w+) \|", requests(), re.MULTILINE)
    assert sorted(listed) == sorted(api.name for api in SAMPLES)
