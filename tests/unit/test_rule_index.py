"""Every rule in the manual has a test, and every invariant a flaw that is seen to break it."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
MAX_RULES_IN_A_NAME = 4
FLAW_TESTS = ("test_guards.py", "test_invariants.py", "test_random_coordination.py")


def documented(letters):
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    return set(re.findall(rf"^\| ([{letters}][0-9]+) \|", manual, re.MULTILINE))


def test_every_rule_has_a_test_that_is_named_after_few():
    sources = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    names = re.findall(r"^(?:async )?def test_((?:[a-z][0-9]+[ab]?_)+)", sources, re.MULTILINE)
    rules_by_test = [name.upper().split("_")[:-1] for name in names]
    assert [each for each in rules_by_test if len(each) > MAX_RULES_IN_A_NAME] == []
    rules = documented("QBPFHITERCXKMD")
    assert len(rules) > 80
    assert rules.difference(*rules_by_test) == set()


def test_every_invariant_is_one_that_some_flaw_must_break():
    sources = "".join((ROOT / "tests/simulated" / name).read_text() for name in FLAW_TESTS)
    invariants = documented("SL")
    assert len(invariants) == 22
    assert invariants - set(re.findall(r'"([SL][0-9]+)"', sources)) == set()
