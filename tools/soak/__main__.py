"""The soak's command line."""

import argparse
import random
import shutil
import sys
import tempfile
from pathlib import Path

from tools.soak.run import soak

MAX_FINDINGS_SHOWN = 20


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m tools.soak",
        description="Write and read on a local cluster through kills, pauses and lost disks, "
        "then check that it kept every promise.",
    )
    parser.add_argument("--minutes", type=float, required=True, help="how long faults go on")
    parser.add_argument(
        "--seed", type=int, default=random.randrange(10**6), help="picks the order of the faults"
    )
    arguments = parser.parse_args()
    if not 0 < arguments.minutes < float("inf"):
        parser.error("--minutes must be a number above 0")

    directory = Path(tempfile.mkdtemp(prefix="floodmark-soak-"))
    print(f"Seed {arguments.seed}; data and logs in {directory}", file=sys.stderr)
    outcome = soak(arguments.minutes * 60, arguments.seed, directory)
    counts = {
        "acknowledged writes": len(outcome.history.acknowledged),
        "failed writes": len(outcome.history.failed),
        "records seen by readers": len(outcome.history.seen),
        **dict(sorted(outcome.faults.items())),
        "findings": len(outcome.findings),
    }
    for name, count in counts.items():
        print(f"{name:<24}{count:>10,}")
    for finding in outcome.findings[:MAX_FINDINGS_SHOWN]:
        print(finding)
    if outcome.findings:
        print(f"The data and logs are kept in {directory}", file=sys.stderr)
        return 1
    shutil.rmtree(directory)
    return 0


if __name__ == "__main__":
    sys.exit(main())
