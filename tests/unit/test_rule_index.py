import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_every_documented_rule_has_a_test_named_after_it():
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    rules = set(re.findall(r"^\| ([QBPFHITERSLCXKM][0-9]+) \|", manual, re.MULTILINE))
    sources = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    names = re.findall(r"^(?:async )?def test((?:_[a-z][0-9]+[ab]?)+)_", sources, re.MULTILINE)
    tested = {rule.upper() for name in names for rule in name.split("_")}
    assert len(rules) > 90
    assert rules - tested == set()
