"""The report's charts, as inline SVG. Series i takes its colour from the style sheet's class `s{i}`.

Across, a place is a percentage of the width, and down it is in pixels. So text keeps its size on any screen.
"""

import math
from collections.abc import Sequence
from html import escape

import numpy as np

from goowe.evaluation.statistics import Floats, cliques
from goowe.evaluation.units import BYTES, COUNTS, in_units

COLOURS = 10
_HEIGHT, _TOP, _BOTTOM = 220, 28, 24
_LONGEST_NAME = 40


def series_class(index: int) -> str:
    return f"s{index % COLOURS}" + (" dashed" if index // COLOURS % 2 else "")


def _ticks(low: float, high: float) -> Floats:
    """Round values, about five, that span the range."""
    rough = (high - low or 1) / 5
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(unit * size for size in (1, 2, 5, 10) if unit * size >= rough)
    first = math.floor(low / step)
    return np.arange(first, max(math.ceil(high / step), first + 1) + 1, dtype=np.float64) * step


def _text(x: float, y: float, text: str, anchor: str = "middle", shift: int = 0) -> str:
    return f'<text x="{x:.1f}%" dx="{shift}" y="{y:.0f}" text-anchor="{anchor}">{escape(text)}</text>'


def _line(kind: str, *points: tuple[float, float], title: str = "") -> str:
    path = " ".join(f"{x:.2f},{y:.1f}" for x, y in points)
    return (
        f'<polyline class="{kind}" points="{path}">{title and f"<title>{escape(title)}</title>"}</polyline>'
    )


def _figure(title: str, height: int, lines: list[str], texts: list[str]) -> str:
    stretched = f'<svg viewBox="0 0 100 {height}" preserveAspectRatio="none">{"".join(lines)}</svg>'
    about = f'height="{height}" role="img" aria-label="{escape(title)}"'
    return f"<figure><svg {about}>{stretched}{''.join(texts)}</svg></figure>"


def over_time(
    title: str, series: dict[str, tuple[Floats, Floats]], drifts: Sequence[int], *, sizes: bool = False
) -> str:
    """A line for each learner, of values by row, and a mark at each known drift. Sizes get a log scale."""
    curves = {name: (rows, np.log10(values) if sizes else values) for name, (rows, values) in series.items()}
    heights = np.concatenate([values for _, values in curves.values()])
    low, high, last_row = heights.min(), heights.max(), max(rows[-1] for rows, _ in curves.values())
    levels = np.arange(math.floor(low), math.floor(high) + 2.0) if sizes else _ticks(low, high)

    def x(row: float) -> float:
        return 100 * row / last_row

    def y(value: float) -> float:
        return _TOP + (levels[-1] - value) / (levels[-1] - levels[0]) * (_HEIGHT - _TOP - _BOTTOM)

    lines, texts = [], [_text(0, 14, title, "start")]
    for level in levels:
        lines.append(_line("grid", (0, y(level)), (100, y(level))))
        texts.append(
            _text(0, y(level) + 4, in_units(10**level, BYTES) if sizes else f"{level:.4g}", "end", -6)
        )
    texts += [
        _text(x(row), _HEIGHT - 7, in_units(row, COUNTS)) for row in _ticks(0, last_row) if row <= last_row
    ]
    # Many full-height marks would hide the lines.
    top = _TOP if len(drifts) <= 20 else _HEIGHT - _BOTTOM - 6
    for row in drifts:
        lines.append(
            _line("drift", (x(row), top), (x(row), _HEIGHT - _BOTTOM), title=f"Drift at row {row:,}")
        )
    for index, (name, (rows, values)) in enumerate(curves.items()):
        points = [(x(row), y(value)) for row, value in zip(rows, values, strict=True)]
        lines.append(_line(f"series {series_class(index)}", points[0], *points, title=name))
    return _figure(title, _HEIGHT, lines, texts)


def critical_difference(names: Sequence[str], ranks: Floats, difference: float) -> str:
    """After Demšar's diagram: mean ranks on an axis, and a bar over each group that cannot be told apart."""
    axis_y, bars = 56, cliques(ranks, difference)
    first_row = axis_y + 40 + 8 * len(bars)

    def x(rank: float) -> float:
        return 100 * (rank - 1) / (len(names) - 1)

    wider = ", wider than the axis" if difference > len(names) - 1 else ""
    reach = min(x(1 + difference), 100)
    lines = [
        _line("axis", (0, 24), (0, 20), (reach, 20), (reach, 24)),
        _line("axis", (0, axis_y), (100, axis_y)),
    ]
    texts = [_text(0, 14, f"Critical difference {difference:.2f}{wider}", "start")]
    for rank in range(1, len(names) + 1):
        lines.append(_line("axis", (x(rank), axis_y - 5), (x(rank), axis_y)))
        texts.append(_text(x(rank), axis_y - 9, str(rank)))
    for place, index in enumerate(np.argsort(ranks, kind="stable").tolist()):
        y, rank, name = first_row + 24 * place, ranks[index], names[index]
        lines.append(
            _line(f"series {series_class(index)}", (x(rank), axis_y), (x(rank), y), (0, y), title=name)
        )
        short = name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"
        texts.append(_text(0, y - 5, f"{short} ({rank:.2f})", "start", 5))
    for index, (low, high) in enumerate(bars):
        y = axis_y + 12 + 8 * index
        lines.append(_line("clique", (x(low), y), (x(high), y)))
    return _figure("Mean ranks", first_row + 24 * len(names) - 16, lines, texts)
