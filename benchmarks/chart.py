"""Our lead in each row, as an SVG chart with a logarithmic axis."""

from html import escape
from math import log2

from benchmarks.report import lead
from benchmarks.runner import Results

WIDTH, ROW_HEIGHT, TOP = 860, 22, 48
LEVEL, DOUBLING = 410, 52
"""Where a lead of 1 stands, and how far each doubling goes, in pixels."""
TICKS = (0.5, 1, 2, 4, 8, 16, 32, 64, 128)
WIN, LOSS = "#1f77b4", "#d95f02"


def as_svg(results: Results) -> str:
    bottom = TOP + ROW_HEIGHT * len(results)
    shapes = [
        f'<rect width="{WIDTH}" height="{bottom + 8}" fill="white"/>',
        _text(LEVEL, 18, "Floodmark's lead over Apache Kafka", "start"),
    ]
    for tick in TICKS:
        shapes += [
            f'<path d="M{_x(tick)} {TOP - 4}V{bottom}" stroke="#ddd"/>',
            _text(_x(tick), TOP - 9, f"{tick:g}x", "middle"),
        ]
    for number, (row, samples) in enumerate(results.items()):
        value, y = lead(row, samples), TOP + ROW_HEIGHT * number + ROW_HEIGHT // 2
        colour = WIN if value >= 1 else LOSS
        shapes += [
            _text(_x(TICKS[0]) - 10, y + 4, row.title, "end"),
            f'<path d="M{LEVEL} {y}H{_x(value)}" stroke="{colour}" stroke-width="14"/>',
            _text(_x(max(value, 1)) + 6, y + 4, f"{value:.3g}", "start"),
        ]
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 8}" '
        'font-family="sans-serif" font-size="13">'
    )
    return "\n".join([opening, *shapes, "</svg>", ""])


def _x(value: float) -> int:
    return LEVEL + round(DOUBLING * log2(min(max(value, TICKS[0]), 1.5 * TICKS[-1])))


def _text(x: int, y: int, words: str, anchor: str) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'
