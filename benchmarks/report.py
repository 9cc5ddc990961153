"""Medians, their spread and their ratio, as a Markdown table or as JSON."""

import json
import os
import platform
from statistics import median

from benchmarks.apache_kafka import VERSION, ApacheKafka
from benchmarks.deployment import Floodmark
from benchmarks.measures import Row
from benchmarks.runner import Results

NOISE = 1.2
"""Kafka measured against itself on two cores differs by up to this factor."""


def as_table(results: Results) -> str:
    lines = [
        f"| Median (lowest to highest) | Floodmark | Kafka {VERSION} | Ratio | Floodmark is |",
        "|-|-|-|-|-|",
    ]
    for row, samples in results.items():
        cells = (
            f"{row.title}, {row.unit}",
            summary(samples[Floodmark.name]),
            summary(samples[ApacheKafka.name]),
            f"{_ratio(samples):.2f}",
            _verdict(row, _ratio(samples)),
        )
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join([*lines, "", machine()])


def as_json(results: Results) -> str:
    rows = {
        row.name: {
            "unit": row.unit,
            "ratio": _ratio(samples),
            "verdict": _verdict(row, _ratio(samples)),
            **{
                name.lower(): {"median": median(values), "samples": values}
                for name, values in samples.items()
            },
        }
        for row, samples in results.items()
    }
    return json.dumps({"machine": machine(), "kafka_version": VERSION, "rows": rows}, indent=2)


def _ratio(samples: dict[str, list[float]]) -> float:
    return median_ratio(samples[Floodmark.name], samples[ApacheKafka.name])


def median_ratio(ours: list[float], others: list[float]) -> float:
    return median(ours) / median(others)


def _verdict(row: Row, ratio: float) -> str:
    if 1 / NOISE <= ratio <= NOISE:
        return "level"
    return "better" if (ratio > 1) == row.higher_is_better else "worse"


def summary(values: list[float]) -> str:
    spread = f" ({_figure(min(values))} to {_figure(max(values))})" if len(values) > 1 else ""
    return _figure(median(values)) + spread


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def machine() -> str:
    cores, python = len(os.sched_getaffinity(0)), platform.python_version()
    return f"{cores} cores, {platform.system()} on {platform.machine()}, Python {python}"
