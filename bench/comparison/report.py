"""Markdown tables, and their places in the pages."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from .setting import KIB, MIB


@dataclass
class Section:
    text: str
    # The part of it that docs/performance.md shows, if any.
    summary: str = ""
    # The part that the README shows.
    headline: str = ""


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


def write(path: Path, name: str, figures: str) -> None:
    """Replaces what stands between the section's markers, and leaves the prose alone."""
    text = path.read_text(encoding="utf-8") if path.exists() else "# Performance\n"
    begin, end = f"<!-- bench/compare --only {name} -->", "<!-- end -->"
    block = f"{begin}\n{figures}\n{end}"
    text, found = re.subn(f"{begin}.*?{end}", lambda _: block, text, flags=re.DOTALL)
    path.write_text(text if found else f"{text}\n## {name}\n\n{block}\n", encoding="utf-8")
