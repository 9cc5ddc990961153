"""Where two brokers' replies to a script differ."""

import re

ABSENT = "absent"


def differences(expected, actual):
    """Return `{(label, field): {(expected, actual): [versions]}}`."""
    found = {}
    for key in expected | actual:
        label, _, version, _ = key
        one, other = expected.get(key), actual.get(key)
        if one is None or other is None or one.keys().isdisjoint(other):
            pairs = {"reply": (one, other)}
        else:
            # An item that one side lacks shows in the list that holds it.
            pairs = {place: (one[place], other[place]) for place in one if place in other}
            pairs |= {
                place: (one.get(place, ABSENT), other.get(place, ABSENT))
                for place in one.keys() ^ other.keys()
                if "." not in place
            }
        for place, (left, right) in pairs.items():
            if left != right:
                field = re.sub(r"\[.*?\]", "", place)
                found.setdefault((label, field), {}).setdefault(
                    (repr(left), repr(right)), []
                ).append(version)
    return found
