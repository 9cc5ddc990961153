"""Apache Kafka's replies in brief, so that they can be checked where it is not running."""

from hashlib import blake2b
from pathlib import Path

from tests.support.dialogues.dialogue import error_codes
from tests.support.dialogues.known_differences import known_in

FOLDER = Path(__file__).with_name("recorded")


def recording_of(script):
    return FOLDER / f"{script}.txt"


def summarise(script, replies):
    """One line a label: the errors at the newest version, and a digest of every field at all."""
    differing, by_label = {label for label, _ in known_in(script)}, {}
    for (label, api, *_), table in replies.items():
        if label not in differing:
            by_label.setdefault(f"{label} | {api}", []).append(table)
    lines = []
    for name, tables in by_label.items():
        errors = sorted(set(error_codes(tables[0])) - {0})
        digest = blake2b(repr([sorted(each.items()) for each in tables]).encode(), digest_size=4)
        lines.append(f"{name} | {tables[0].get('connection', errors)} | {digest.hexdigest()}\n")
    return "".join(lines)
