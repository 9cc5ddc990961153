"""`floodmark sim`."""

import json
import sys
import textwrap
from typing import TYPE_CHECKING, Annotated

import typer

from floodmark.cli.options import AsJson
from floodmark.errors import FloodmarkError

if TYPE_CHECKING:
    from floodmark.sim.campaign import Summary

DEFAULT_RUNS = 20
MAX_TIMELINES = 3


def sim(
    seed: Annotated[int | None, typer.Option(min=0, help="The first seed; else 0.")] = None,
    runs: Annotated[
        int | None,
        typer.Option(
            min=1, max=10**9, help=f"How many seeds; else 1 with --seed, {DEFAULT_RUNS} without."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run whole clusters on virtual time under random faults, and check that nothing is lost."""
    from rich.console import Console
    from rich.progress import track

    from floodmark.sim.campaign import Summary, run_seeds

    first = seed or 0
    seeds = range(first, first + (runs or (DEFAULT_RUNS if seed is None else 1)))
    summary, quiet = Summary(), not sys.stderr.isatty()
    console = Console(stderr=True)
    try:
        for run in track(
            run_seeds(seeds), "Seeds", len(seeds), console=console, transient=True, disable=quiet
        ):
            summary.add(run)
    except KeyboardInterrupt:
        print(f"Interrupted after {summary.runs} of {len(seeds)} seeds.", file=sys.stderr)
    (_print_json if as_json else _print_text)(summary)
    if summary.failed:
        raise FloodmarkError(f"{len(summary.failed)} of {summary.runs} seeds failed")
    if summary.runs < len(seeds):
        raise typer.Exit(1)


def _replay(seed: int) -> str:
    return f"floodmark sim --seed {seed}"


def _reached(summary: "Summary") -> dict[str, int]:
    from floodmark.runtime.marks import Mark

    names = {mark: mark.name.partition("_") for mark in Mark}
    return {
        f"{rule} {branch.lower().replace('_', ' ')}": summary.reached[mark]
        for mark, (rule, _, branch) in names.items()
    }


def _print_json(summary: "Summary") -> None:
    failed = [
        {
            "seed": run.seed,
            "invariant": run.failure.invariant,
            "message": run.failure.message,
            "timeline": run.failure.timeline.splitlines(),
            "replay": _replay(run.seed),
        }
        for run in summary.failed
        if run.failure is not None
    ]
    totals = {"runs": summary.runs, "failures": len(failed), "digest": summary.digest}
    print(
        json.dumps(
            {**totals, **summary.counts, "reached": _reached(summary), "failed_runs": failed}
        )
    )


def _print_text(summary: "Summary") -> None:
    for number, run in enumerate(summary.failed):
        assert run.failure is not None
        if number < MAX_TIMELINES:
            print(run.failure.timeline)
        print(f"Seed {run.seed} broke {run.failure.message}\n  To replay: {_replay(run.seed)}\n")
    counts = [f"{name.replace('_', ' ')} {count:,}" for name, count in summary.counts.items()]
    reached = _reached(summary)
    for title, items in (
        (
            "Reached (in so many runs)",
            [f"{name} ({runs})" for name, runs in reached.items() if runs],
        ),
        ("Not reached", [name for name, runs in reached.items() if not runs]),
        ("In all", counts),
    ):
        print(
            textwrap.fill(f"{title}: {', '.join(items) or 'nothing'}.", 100, subsequent_indent="  ")
        )
    passed = summary.runs - len(summary.failed)
    print(f"{passed} of {summary.runs} seeds passed. Digest {summary.digest}.")
