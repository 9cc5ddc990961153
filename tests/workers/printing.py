import sys

MODE, SERVERS, GROUP, TOPIC, VARIANT = sys.argv[1:]
OUTPUT = f"{TOPIC}-out"
_owned = [None]


def owns(assignment):
    if (partitions := sorted(each.partition for each in assignment)) != _owned[0]:
        _owned[0] = partitions
        print("owns", *partitions, flush=True)


def done(values):
    for value in values:
        print("done", value.decode(), flush=True)


def saw(values):
    for value in values:
        print("saw", value.decode(), flush=True)
