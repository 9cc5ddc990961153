"""Medians, their spread and our lead, as a Markdown table or as JSON."""

import json
import os
import platform
from statistics import median

from benchmarks.apache_kafka import VERSION, ApacheKafka
from benchmarks.deployment import Floodmark
from benchmarks.measures import Row
from benchmarks.runner import Results


def as_table(results: Results, upsets: list[str]) -> str:
    lines = [
        f"| Median (lowest to highest) | Floodmark | Kafka {VERSION} | Lead |",
        "|-|-|-|-|",
    ]
    for row, samples in results.items():
        cells = (
            f"{row.title}, {row.unit}",
            summary(samples[Floodmark.name]),
            summary(samples[ApacheKafka.name]),
            f"{lead(row, samples):.2f}",
        )
        lines.append(f"| {' | '.join(cells)} |")
    calm = f"Floodmark's elections and ISR shrinks, other than after a kill: {len(upsets)}"
    return "\n".join([*lines, "", machine(), calm, *upsets])


def as_json(results: Results, upsets: list[str]) -> str:
    rows = {
        row.name: {
            "unit": row.unit,
            "lead": lead(row, samples),
            **{
                name.lower(): {"median": median(values), "samples": values}
                for name, values in samples.items()
            },
        }
        for row, samples in results.items()
    }
    report = {"machine": machine(), "kafka_version": VERSION, "rows": rows, "upsets": upsets}
    return json.dumps(report, indent=2)


def lead(row: Row, samples: dict[str, list[float]]) -> float:
    """Return how many times better Floodmark did. Below 1, it lost."""
    ratio = median_ratio(samples[Floodmark.name], samples[ApacheKafka.name])
    return ratio if row.higher_is_better else 1 / ratio


def median_ratio(ours: list[float], others: list[float]) -> float:
    return median(ours) / median(others)


def summary(values: list[float]) -> str:
    spread = f" ({_figure(min(values))} to {_figure(max(values))})" if len(values) > 1 else ""
    return _figure(median(values)) + spread


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def machine() -> str:
    cores, python = len(os.sched_getaffinity(0)), platform.python_version()
    return f"{cores} cores, {platform.system()} on {platform.machine()}, Python {python}"
