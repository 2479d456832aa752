"""Works out a CSV file's separator, header and first row of data from its first lines."""

import codecs
import csv
import logging
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from goowe_replay.errors import SourceError
from goowe_replay.files.input import excerpt
from goowe_replay.files.numbers import looks_like_number, looks_missing
from goowe_replay.limits import MAX_COLUMNS
from goowe_replay.names import UniqueNames

_log = logging.getLogger(__name__)

# Where several fit equally well the earlier wins, as commas also stand inside numbers.
_SEPARATORS = "\t;|,"
_SAMPLE_LINES = 200
_SAMPLE_CELLS = 8000
_MAX_LINES_ABOVE_DATA = 40
_MIN_ROWS_UNDER_UNITS = 5


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]
    # The unnamed first column of row names that pandas and R write, and the empty columns that a separator
    # at the end of each row makes.
    padding: list[str]
    # The header's line, or nothing.
    header: bytes
    # The byte at which the data starts.
    start: int
    # Whether a space follows each separator.
    spaced: bool


class _Row(NamedTuple):
    cells: list[str]
    start: int
    end: int

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def _is_a_rule(row: _Row) -> bool:
    """Whether it is the line that psql and Markdown draw under a header."""
    return all(re.fullmatch(r":?---[-+]*:?|", cell) for cell in row.cells)


def _rows(lines: list[bytes], start: int, separator: str) -> list[_Row]:
    """The rows that are not empty."""
    text = (line.decode().strip(" \r\n") + "\n" if separator == " " else line.decode() for line in lines)
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
    rows, done = [], 0
    # A field too long for this reader only ends the sample.
    with suppress(csv.Error):
        for cells in reader:
            end = start + sum(map(len, lines[done : reader.line_num]))
            rows.append(_Row([cell.strip() for cell in cells], start, end))
            start, done = end, reader.line_num
    return [row for row in rows if row.filled and not _is_a_rule(row)]


def _usual_width(rows: list[_Row]) -> tuple[int, int]:
    """The width of most rows, and how many have it. On a tie, the width of the later rows."""
    widths = Counter(len(row.cells) for row in reversed(rows) if len(row.cells) > 1)
    return widths.most_common(1)[0] if widths else (1, 0)


def _best_separator(lines: list[bytes]) -> str:
    fits = {separator: _usual_width(_rows(lines, 0, separator))[1] for separator in _SEPARATORS}
    best = max(fits, key=lambda separator: fits[separator])
    by_spaces = _rows(lines, 0, " ")
    width, count = _usual_width(by_spaces)
    return " " if not fits[best] and width > 2 and count >= 0.9 * len(by_spaces) else best


def _numeric_columns(body: list[_Row], width: int) -> list[int]:
    numeric = []
    for column in range(width):
        cells = [row.cells[column] for row in body if not looks_missing(row.cells[column])]
        if cells and 2 * sum(map(looks_like_number, cells)) >= len(cells):
            numeric.append(column)
    return numeric


def _counts_up(cells: list[str]) -> bool:
    """Whether the cells are names such as 0, 1, 2 or 2021, 2022, 2023, with at most one other."""
    numbers = [int(cell) for cell in cells if re.fullmatch(r"\d{1,9}", cell)]
    return len(numbers) >= max(3, len(cells) - 1) and all(b == a + 1 for a, b in pairwise(numbers))


def _ambiguous(row: _Row) -> SourceError:
    return SourceError(
        f"the first row, {excerpt(','.join(row.cells))}, may be names or data; give --header or --no-header."
    )


class _HeaderFinder:
    """A header is a row that has words where the rows under it have numbers, or values that they lack."""

    def __init__(self, rows: list[_Row], width: int) -> None:
        self.rows, self.width = rows, width
        self.full_width = [row for row in rows if len(row.cells) == width]
        self.body = self.full_width[1:][-max(8, _SAMPLE_CELLS // width) :] or self.full_width
        self.used = max(
            column + 1 for row in self.full_width for column, cell in enumerate(row.cells) if cell
        )
        self.numeric = _numeric_columns(self.body, width)

    def _is_full(self, row: _Row) -> bool:
        """False for a title, or a note such as `Exported by,Ann`."""
        if row.filled > 1 and all(row.cells[1 : self.used]) and len(row.cells) >= self.used:
            return True  # pandas and R leave the column of row names unnamed.
        return row.filled >= self.used or (2 * row.filled > self.used and row.filled > 2)

    def _words_for_numbers(self, row: _Row) -> list[int]:
        """The numeric columns in which this row has words."""
        cells = ((column, row.cells[column]) for column in self.numeric if column < len(row.cells))
        return [column for column, cell in cells if not looks_like_number(cell) and not looks_missing(cell)]

    def _may_be_data_with_a_flaw(self, row: _Row) -> bool:
        words = self._words_for_numbers(row)
        numbers = sum(map(looks_like_number, row.cells))
        return len(words) == 1 < numbers and words != [self.used - 1] and not _counts_up(row.cells)

    def find(self, stated: bool | None) -> tuple[_Row | None, _Row]:
        """The header if there is one, and the row with which the table starts."""
        wordy = []
        for row in self.rows[:_MAX_LINES_ABOVE_DATA]:
            if self._words_for_numbers(row):
                wordy.append(row)
            elif self._is_full(row):
                break
        # Of several, the one with the most names: above it may be titles and the names of groups.
        header = max(wordy, key=lambda row: len(set(row.cells) - {""}), default=None)
        if header and self._is_full(header) and stated is not False:
            if stated is None and self._may_be_data_with_a_flaw(header):
                raise _ambiguous(header)
            return header, header
        first = next(filter(self._is_full, self.rows), self.full_width[0])
        if stated or (stated is None and self._is_header(first)):
            return first, first
        return None, next(
            row
            for row in self.full_width
            if row.filled > 1 or row.start >= first.start or not self._is_title(row)
        )

    def units_under(self, header: _Row) -> _Row | None:
        """The next row, if it has a word but no number, and nothing that a later row has."""
        first, *others = [row for row in self.full_width if row.start > header.start] or [header]
        if len(others) < _MIN_ROWS_UNDER_UNITS or not self._words_for_numbers(first):
            return None
        cells = [(column, cell) for column, cell in enumerate(first.cells) if not looks_missing(cell)]
        is_data = any(
            looks_like_number(cell) or any(row.cells[column] == cell for row in others)
            for column, cell in cells
        )
        return None if is_data else first

    def _is_title(self, row: _Row) -> bool:
        return bool(row.cells[0]) and not looks_like_number(row.cells[0])

    def _is_header(self, first: _Row) -> bool:
        others = [row for row in self.full_width if row.start > first.start]
        # A few copies of the first row may be the headers of files that were joined.
        unlike = [row for row in others if row.cells != first.cells]
        others = unlike if 10 * len(unlike) >= 9 * len(others) else others
        if len(first.cells) != self.width:
            return True
        if not others:
            return not self.numeric
        words = [column for column in range(self.used) if column not in self.numeric and first.cells[column]]
        values = [{row.cells[column] for row in others} for column in words]
        repeated = sum(first.cells[column] in seen for column, seen in zip(words, values, strict=True))
        if not self.numeric:
            if 0 < 2 * repeated < len(words):
                raise _ambiguous(first)
            return not repeated
        stands_out = not repeated and any(4 * len(seen) <= len(others) for seen in values)
        if stands_out or (
            not repeated and _counts_up(first.cells[: self.used]) and not _counts_up(others[0].cells)
        ):
            raise _ambiguous(first)
        return False


def _stated_separator(separator: str) -> str:
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(separator.lower(), separator)
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
        raise SourceError(f"--separator takes one character, 'tab' or 'space', not {excerpt(separator)}.")
    return separator


def find_layout(head: bytes, is_whole: bool, separator: str | None, has_header: bool | None) -> Layout:
    codecs.utf_8_decode(head, "strict", False)
    start = 0
    # Excel's own note of the separator.
    if note := re.match(rb'"?sep=([\t -~])"?[\r\n]+', head, re.IGNORECASE):
        separator, start = separator or note[1].decode(), note.end()
    lines = head[start:].splitlines(keepends=True)[: None if is_whole else -1][:_SAMPLE_LINES]
    separator = _stated_separator(separator) if separator else _best_separator(lines)
    rows = _rows(lines, start, separator)
    if not rows:
        raise SourceError("it has no rows." if is_whole else "its first row is longer than 1 MB.")
    width, _ = _usual_width(rows)
    if width > MAX_COLUMNS:
        raise SourceError(f"it has {width:,} columns; the limit is {MAX_COLUMNS:,}.")
    finder = _HeaderFinder(rows, width)
    header, top = finder.find(has_header)
    cells = header.cells if header else [""] * width
    if len(cells) < finder.used or any(cells[width:]):
        raise SourceError(
            f"the header has {len(cells)} names, but the rows have {width} values: "
            f"{excerpt(separator.join(cells))}."
        )
    unique = UniqueNames()
    names = [
        unique.claim(cell or f"column_{number}")
        for number, cell in enumerate([*cells, *[""] * width][:width], 1)
    ]
    spaced = head.count(f"{separator} ".encode(), top.start, top.end) >= finder.used - 1
    padding = names[finder.used :]
    if not header:
        return Layout(separator, names, padding, b"", top.start, spaced)
    if finder.used > 2 and cells[0] in ("", "Unnamed: 0"):
        padding.append(names[0])
    rule = re.match(rb"[-+|: ]*---[-+|: ]*[\r\n]", head[top.end : top.end + 20 * (top.end - top.start)])
    line = head[top.start : top.end].rstrip(b"\r\n")
    start = top.end + (rule.end() if rule else 0)
    if units := finder.units_under(header):
        _log.warning(
            "The row under the header holds units, and is left out: %s.", excerpt(separator.join(units.cells))
        )
        start = units.end
    return Layout(separator, names, padding, line, start, spaced)
