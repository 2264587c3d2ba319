"""Two kinds of plot, as SVG."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape

from .report import size_text

WIDTH = 760
BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#777777"


def _text(x: float, y: float, words: str, anchor: str = "start", colour: str = "#222") -> str:
    return (f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{colour}">'
            f"{escape(words)}</text>")


def _path(points: Iterable[tuple[float, float]], colour: str, width: int = 1,
          dashes: str = "") -> str:
    places = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return (f'<polyline points="{places}" fill="none" stroke="{colour}" stroke-width="{width}" '
            f'stroke-dasharray="{dashes or "none"}"/>')


def _svg(title: str, height: int, parts: Iterable[str]) -> str:
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13">',
        f"<title>{escape(title)}</title>",
        '<rect width="100%" height="100%" fill="white"/>',
        f'<g font-weight="bold">{_text(16, 24, title)}</g>', *parts, "</svg>\n"])


def ratios(title: str, bars: Sequence[tuple[str, float]]) -> str:
    """Bars that grow from 1 on a logarithmic scale, so that a loss weighs as much as a gain."""
    left, right, top, pitch = 400, WIDTH - 50, 44, 22
    logs = [0.0, *(math.log(ratio) for _, ratio in bars)]
    low, high = min(logs), max(logs)

    def x_of(ratio: float) -> float:
        return left + (right - left) * (math.log(ratio) - low) / (high - low or 1)

    bottom = top + pitch * len(bars)
    parts = []
    for index, (label, ratio) in enumerate(bars):
        y = top + pitch * (index + 0.5)
        parts += [_text(left - 12, y + 4, label, "end"),
                  _path([(x_of(1), y), (x_of(ratio), y)], BLUE if ratio >= 1 else ORANGE, 14),
                  _text(x_of(max(ratio, 1)) + 6, y + 4, f"{ratio:.2f}")]
    parts += [_path([(x_of(1), top), (x_of(1), bottom)], GREY),
              _text(x_of(1), bottom + 16, "equal", "middle", GREY)]
    return _svg(title, bottom + 28, parts)


@dataclass
class Curve:
    label: str
    colour: str
    dashes: str
    points: dict[int, float]


def curves(title: str, lines: Sequence[Curve]) -> str:
    """Cost against size, both logarithmic."""
    left, right, top, bottom = 64, WIDTH - 230, 48, 380
    sizes = sorted(lines[0].points)
    values = [value for line in lines for value in line.points.values()]
    steps = [step * 10.0**power for power in range(-3, 9) for step in (1, 2, 5)]
    low = max(step for step in steps if step <= min(values))
    high = min(step for step in steps if step > max(values))

    def x_of(size: int) -> float:
        return left + (right - left) * math.log(size / sizes[0], sizes[-1] / sizes[0])

    def y_of(value: float) -> float:
        return bottom - (bottom - top) * math.log(value / low, high / low)

    parts = [_text(x_of(size), bottom + 20, size_text(size), "middle") for size in sizes]
    for step in (step for step in steps if low <= step <= high):
        parts += [_path([(left, y_of(step)), (right, y_of(step))], "#ddd"),
                  _text(left - 8, y_of(step) + 4, f"{step:,g}", "end")]
    for index, line in enumerate(lines):
        y = top + 22 * index
        parts += [_path([(x_of(size), y_of(line.points[size])) for size in sizes],
                        line.colour, 2, line.dashes),
                  _path([(right + 16, y), (right + 50, y)], line.colour, 2, line.dashes),
                  _text(right + 56, y + 4, line.label)]
    return _svg(title, bottom + 36, parts)
