"""Sizes and times in the unit that fits them."""

from collections.abc import Sequence

Units = Sequence[tuple[float, str]]

BYTES: Units = ((1e9, " GB"), (1e6, " MB"), (1e3, " kB"), (1, " B"))
SECONDS: Units = ((86_400, " days"), (3600, " hours"), (1, " s"), (1e-3, " ms"), (1e-6, " µs"), (1e-9, " ns"))
COUNTS: Units = ((1e6, "M"), (1e3, "k"), (1, ""))


def in_units(value: float, units: Units, digits: int = 3) -> str:
    """Such as 12.5 kB."""
    size, name = next((unit for unit in units if float(f"{value:.{digits}g}") >= unit[0]), units[-1])
    return f"{float(f'{value / size:.{digits}g}'):g}{name}"
