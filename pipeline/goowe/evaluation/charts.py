"""The report's charts, as inline SVG. Series i takes its colour from the style sheet's class `s{i}`."""

import math
from collections.abc import Sequence
from html import escape

import numpy as np

from goowe.evaluation.statistics import Floats, cliques

COLOURS = 10
_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 540, 220, 46, 20, 22, 24


def series_class(index: int) -> str:
    return f"s{index % COLOURS}" + (" dashed" if index // COLOURS % 2 else "")


def _short(number: float) -> str:
    for size, suffix in [(1e6, "M"), (1e3, "k")]:
        if number >= size:
            return f"{number / size:.4g}{suffix}"
    return f"{number:.4g}"


def _ticks(low: float, high: float) -> Floats:
    """Round values, about five, that span the range."""
    rough = (high - low or 1) / 5
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(unit * size for size in (1, 2, 5, 10) if unit * size >= rough)
    first = math.floor(low / step)
    return np.arange(first, max(math.ceil(high / step), first + 1) + 1, dtype=np.float64) * step


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(text)}</text>'


def _line(kind: str, *points: tuple[float, float], title: str = "") -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return (
        f'<polyline class="{kind}" points="{path}">{title and f"<title>{escape(title)}</title>"}</polyline>'
    )


def _svg(title: str, width: int, height: int, parts: list[str]) -> str:
    box = f'viewBox="0 0 {width} {height}"'
    return f'<svg {box} role="img" aria-label="{escape(title)}">{"".join(parts)}</svg>'


def over_time(
    title: str, series: dict[str, tuple[Floats, Floats]], drifts: Sequence[int], *, log: bool = False
) -> str:
    """A line for each learner, of values by row, and a mark at each known drift."""
    lines = {name: (rows, np.log10(values) if log else values) for name, (rows, values) in series.items()}
    heights = np.concatenate([values for _, values in lines.values()])
    low, high, last_row = heights.min(), heights.max(), max(rows[-1] for rows, _ in lines.values())
    levels = np.arange(math.floor(low), math.floor(high) + 2.0) if log else _ticks(low, high)

    def x(row: float) -> float:
        return _LEFT + row / last_row * (_WIDTH - _LEFT - _RIGHT)

    def y(value: float) -> float:
        return _TOP + (levels[-1] - value) / (levels[-1] - levels[0]) * (_HEIGHT - _TOP - _BOTTOM)

    parts = [_text(_LEFT, 12, title, "start")]
    for level in levels:
        parts.append(_line("grid", (x(0), y(level)), (x(last_row), y(level))))
        parts.append(_text(_LEFT - 6, y(level) + 4, _short(10**level if log else level), "end"))
    parts += [_text(x(row), _HEIGHT - 7, _short(row)) for row in _ticks(0, last_row) if row <= last_row]
    # Many full-height marks would hide the lines.
    top = _TOP if len(drifts) <= 20 else _HEIGHT - _BOTTOM - 6
    for row in drifts:
        parts.append(
            _line("drift", (x(row), top), (x(row), _HEIGHT - _BOTTOM), title=f"Drift at row {row:,}")
        )
    for index, (name, (rows, values)) in enumerate(lines.items()):
        points = [(x(row), y(value)) for row, value in zip(rows, values, strict=True)]
        parts.append(_line(f"series {series_class(index)}", points[0], *points, title=name))
    return _svg(title, _WIDTH, _HEIGHT, parts)


def critical_difference(names: Sequence[str], ranks: Floats, difference: float) -> str:
    """Demšar's diagram: mean ranks on an axis, and a bar over each group that cannot be told apart."""
    margin = 60 + 7 * max(map(len, names))
    axis_length, axis_y = 420, 56
    bars = cliques(ranks, difference)
    first_label, left_side = axis_y + 24 + 8 * len(bars), (len(names) + 1) // 2

    def x(rank: float) -> float:
        return margin + (rank - 1) / (len(names) - 1) * axis_length

    reach = x(min(1 + difference, len(names)))
    parts = [
        _line("axis", (x(1), 24), (x(1), 20), (reach, 20), (reach, 24)),
        _text(x(1), 14, f"Critical difference {difference:.2f}", "start"),
        _line("axis", (x(1), axis_y), (x(len(names)), axis_y)),
    ]
    for rank in range(1, len(names) + 1):
        parts += [
            _line("axis", (x(rank), axis_y - 5), (x(rank), axis_y)),
            _text(x(rank), axis_y - 9, str(rank)),
        ]
    for place, index in enumerate(np.argsort(ranks, kind="stable").tolist()):
        left, rank = place < left_side, ranks[index]
        y = first_label + 18 * (place if left else len(names) - 1 - place)
        end = margin - 10 if left else margin + axis_length + 10
        parts.append(_line(f"series {series_class(index)}", (x(rank), axis_y), (x(rank), y), (end, y)))
        label = f"{names[index]} ({rank:.2f})"
        parts.append(_text(end - 4, y + 4, label, "end") if left else _text(end + 4, y + 4, label, "start"))
    for index, (low, high) in enumerate(bars):
        y = axis_y + 12 + 8 * index
        parts.append(_line("clique", (x(low) - 3, y), (x(high) + 3, y)))
    return _svg("Mean ranks", 2 * margin + axis_length, first_label + 18 * left_side, parts)
