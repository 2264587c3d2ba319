"""Markdown tables, and their places in the pages."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .setting import KIB, MIB


@dataclass
class Section:
    text: str
    plots: dict[str, str] = field(default_factory=dict)
    # What the README repeats.
    headline: str = ""
    page: str = "performance.md"


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in [headings, *rows]]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]])


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.1f}"


def size_text(size: int) -> str:
    return f"{size // MIB} MiB" if size >= MIB else f"{size // KIB} KiB"


def call_text(op: str, size: int, depth: int = 1) -> str:
    text = op.upper() if op in ("null", "getattr") else f"{op.upper()} {size_text(size)}"
    return text if depth == 1 else f"{text}, depth {depth}"


def at_least(value: float, target: float | None) -> str:
    return "" if target is None else _verdict(f"≥ {target:,}", value >= target)


def at_most(value: float, target: float | None, unit: str = "") -> str:
    return "" if target is None else _verdict(f"≤ {target:,}{unit}", value <= target)


def _verdict(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else '**missed**'}"


def write(directory: Path, readme: Path, name: str, section: Section) -> None:
    for file, svg in section.plots.items():
        (directory / file).write_text(svg, encoding="utf-8")
    _replace(directory / section.page, name, section.text)
    if section.headline:
        _replace(readme, name, section.headline)


def _replace(path: Path, name: str, figures: str) -> None:
    """Replaces what stands between the section's markers, and leaves the prose alone."""
    text = path.read_text(encoding="utf-8") if path.exists() else "# Performance\n"
    begin, end = f"<!-- bench/compare --only {name} -->", "<!-- end -->"
    block = f"{begin}\n{figures}\n{end}"
    text, found = re.subn(f"{begin}.*?{end}", lambda _: block, text, flags=re.DOTALL)
    path.write_text(text if found else f"{text}\n## {name}\n\n{block}\n", encoding="utf-8")
