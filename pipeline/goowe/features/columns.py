"""Named values to the learner's matrix. Columns and categories come into being at their first row."""

import json
import math
import operator
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from goowe.errors import GooweError
from goowe.features.known import OWN_CATEGORIES, Known, shared_code
from goowe.limits import MAX_FEATURES, MAX_NAME_BYTES
from goowe.records.cells import hash_text
from goowe.records.framing import BadRecord
from goowe.records.options import DEFAULT_OPTIONS, RecordOptions
from goowe.records.values import LONG_NAME, MISSING_SPELLINGS, REPEATED, number_text, plain, quote, to_bytes

if TYPE_CHECKING:
    from goowe.records.decode import Decoded

_LONGEST_CATEGORY = 64
_NUMBERS = (float, int, np.float64)
_LOWEST, _HIGHEST = -sys.float_info.max, sys.float_info.max


@dataclass
class Encoded:
    x: NDArray[np.float64]  # (rows, columns): NaN where a value is missing, and all through a faulty row.
    widths: NDArray[np.int32]  # The count of columns in being after each row.
    faults: dict[int, str]
    ids: NDArray[np.int64]
    nominal: NDArray[np.bool_]
    layouts: list[tuple[int, NDArray[np.int64]]]

    def __iter__(self) -> Iterator[Any]:
        return iter((self.x, self.widths, self.faults))


class Columns:
    """The rules are in `encode_list`. `encode` has a kernel look up what they have settled already, and gives
    them only the rows that bring something new."""

    def __init__(self, options: RecordOptions = DEFAULT_OPTIONS) -> None:
        self.options = options
        self._clear()

    def _clear(self) -> None:
        self.names: list[str] = []
        self.nominal: NDArray[np.bool_] = np.zeros(0, np.bool_)
        self._numeric: dict[str, int] = {}
        self._nominal: dict[str, int] = {}
        self._codes: list[dict[str, int]] = []
        self._hashes: list[list[int]] = []
        self._aliases: dict[str, str] = {}
        self._known = Known()
        self._last_given: list[Any] = []
        self._last_row: list[float] = []

    def __len__(self) -> int:
        return len(self.names)

    @property
    def ids(self) -> NDArray[np.int64]:
        return np.arange(len(self))

    def categories(self, column: int) -> list[str]:
        """A column's categories by code, long ones cut short. Codes past these are shared buckets."""
        return list(self._codes[column])

    def encode(self, features: "Decoded", grow: bool = True) -> Encoded:
        """Without `grow` nothing changes: unknown columns are ignored, and unknown categories are missing."""
        cells, rows = features.cells, len(features)
        assert cells is not None, "These are labels, not features."
        x, widths = np.empty((rows, len(self))), np.empty(rows, np.int32)
        found, row, layouts = {}, 0, [(0, self.ids)]
        while (row := self._known.encode(cells, row, x, widths, len(self), grow)) < rows:
            try:
                encoded = self.encode_one(cells.row(row), grow)
            except BadRecord as fault:
                found[row] = str(fault)
                encoded = np.empty(0)
            if len(self) > x.shape[1]:
                wider = np.empty((rows, max(len(self), min(2 * x.shape[1], MAX_FEATURES))))
                wider[:row, : x.shape[1]] = x[:row]
                wider[:row, x.shape[1] :] = np.nan
                x = wider
            x[row] = np.nan
            x[row, : len(encoded)] = encoded
            widths[row] = len(self)
            if len(self) > len(layouts[-1][1]):
                layouts.append((row, self.ids))
            row += 1
        faults = dict(sorted((found | features.faults).items()))
        if faults:
            x[list(faults)] = np.nan
        return Encoded(
            np.ascontiguousarray(x[:, : len(self)]), widths, faults, self.ids, self.nominal, layouts
        )

    def encode_one(self, record: Mapping[Any, Any], grow: bool = True) -> NDArray[np.float64]:
        """One row of `x`. Raises BadRecord, and changes nothing, if the record is faulty."""
        return np.array(self.encode_list(record, grow), np.float64)

    def encode_list(self, record: Mapping[Any, Any], grow: bool = True) -> list[float]:
        """`encode_one`, as a list."""
        # A row is often given twice, to predict and then to learn.
        given = [*record, *record.values(), self.nominal]
        if len(given) == len(self._last_given) and all(map(operator.is_, given, self._last_given)):
            return self._last_row.copy()
        row = [math.nan] * len(self.names)
        numeric, nominal, others = self._numeric, self._nominal, {}
        for name, value in record.items():
            if type(name) is int:
                name = str(name)
            if name in numeric:
                if type(value) in _NUMBERS and _LOWEST <= value <= _HIGHEST:
                    row[numeric[name]] = value
                    continue
            elif name in nominal and type(value) is str and value in (codes := self._codes[nominal[name]]):
                row[nominal[name]] = codes[value]
                continue
            if value is not None:
                others[name] = value
        if others:
            self._settle(_flatten(plain(others), "", {}), row, grow)
        else:  # Every value is immutable and known, and `nominal` is replaced when a column comes.
            self._last_given, self._last_row = given, row.copy()
        return row

    def _settle(self, values: dict[str, Any], row: list[float], grow: bool) -> None:
        new_columns, texts = [], {}
        for name, value in sorted(values.items()):
            if name in self._numeric:
                row[self._numeric[name]] = _number(name, value)
            elif name in self._nominal:
                texts[name] = value if isinstance(value, str) else number_text(value)
            elif grow and self.options.is_feature(name) and not _spells_missing(value):
                if len(to_bytes(name)) > MAX_NAME_BYTES:
                    raise BadRecord(LONG_NAME.format(quote(name)))
                new_columns.append(name)
                if isinstance(value, str) or self.options.is_nominal(name):
                    texts[name] = value if isinstance(value, str) else number_text(value)
        if len(self) + len(new_columns) > MAX_FEATURES:
            raise BadRecord(
                f"The field {quote(new_columns[MAX_FEATURES - len(self)])} is past the limit of "
                f"{MAX_FEATURES} features. If fields are named after ids, leave them out with --drop."
            )
        hashes = {name: hash_text(text) for name, text in texts.items()}

        # The record is sound, so it may change the state.
        for name in new_columns:
            self._add_column(name, name in texts)
            row.append(math.nan if name in texts else _number(name, values[name]))
        for name, text in texts.items():
            row[self._nominal[name]] = self._code(self._nominal[name], text, hashes[name], grow)

    def _code(self, column: int, text: str, text_hash: int, grow: bool) -> float:
        if len(text) > _LONGEST_CATEGORY:
            text = f"{text[:_LONGEST_CATEGORY]}...{text_hash % 2**64:016x}"
        codes = self._codes[column]
        if text not in codes:
            if len(codes) == OWN_CATEGORIES:
                return shared_code(text_hash)
            if not grow:
                return math.nan
            self._add_category(column, text, text_hash)
        return codes[text]

    def _add_column(self, name: str, nominal: bool) -> None:
        (self._nominal if nominal else self._numeric)[name] = len(self)
        self._known.add_column(hash_text(name), len(self), nominal)
        self.names.append(name)
        self.nominal = np.append(self.nominal, nominal)
        self._codes.append({})
        self._hashes.append([])

    def add_aliases(self, aliases: Mapping[str, str]) -> None:
        """Let columns answer to a second name each, such as `{"card_country": "card.country"}`."""
        for name, alias in aliases.items():
            if name in self.names and alias not in self._numeric and alias not in self._nominal:
                column = self.names.index(name)
                (self._nominal if self.nominal[column] else self._numeric)[alias] = column
                self._known.add_name(hash_text(alias), column)
                self._aliases[name] = alias

    def _add_category(self, column: int, text: str, text_hash: int) -> None:
        self._known.add_category(column, text, text_hash)
        self._codes[column][text] = len(self._codes[column])
        self._hashes[column].append(text_hash)

    @contextmanager
    def atomically(self) -> Iterator[None]:
        """If the block raises, forget the columns and categories that came in it."""
        counts = list(map(len, self._codes))
        try:
            yield
        except BaseException:
            kept = list(zip(self.names, self.nominal, self._codes, self._hashes, counts, strict=False))
            aliases = self._aliases
            self._clear()
            for column, (name, nominal, codes, hashes, count) in enumerate(kept):
                self._add_column(name, nominal)
                for text, text_hash in zip(codes, hashes[:count], strict=False):
                    self._add_category(column, text, text_hash)
            self.add_aliases(aliases)
            raise

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        categories = [list(codes) for codes in self._codes]
        texts = json.dumps({"names": self.names, "categories": categories, "aliases": self._aliases})
        return {
            "texts": np.frombuffer(texts.encode(), np.uint8),
            "nominal": self.nominal.copy(),
            "hashes": np.array([item for column in self._hashes for item in column], np.int64),
        }

    def load_arrays(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._clear()
        try:
            texts, hashes = json.loads(arrays["texts"].tobytes()), iter(arrays["hashes"].tolist())
            columns = zip(texts["names"], arrays["nominal"].tolist(), texts["categories"], strict=True)
            for column, (name, nominal, categories) in enumerate(columns):
                if column == MAX_FEATURES or len(categories) > (OWN_CATEGORIES if nominal else 0):
                    raise ValueError("too many columns or categories")
                self._add_column(name, bool(nominal))
                for text in categories:
                    self._add_category(column, text, next(hashes))
            self.add_aliases(texts["aliases"])
        except (ValueError, LookupError, TypeError, AttributeError, StopIteration) as error:
            raise GooweError(f"The saved columns are damaged ({error!r}).") from None


def _flatten(value: Any, prefix: str, into: dict[str, Any]) -> dict[str, Any]:
    """The numbers and texts in a plain record, by dotted name, without the missing ones."""
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        name = f"{prefix}{key}"
        if isinstance(item, dict | list):
            _flatten(item, name + ".", into)
        elif item is not None and item != "" and (not isinstance(item, float) or math.isfinite(item)):
            if name in into:
                raise BadRecord(REPEATED.format(quote(name)))
            into[name] = str(item).lower() if isinstance(item, bool) else item
    return into


def _spells_missing(value: Any) -> bool:
    return isinstance(value, str) and value.strip() in MISSING_SPELLINGS


def _number(name: str, value: Any) -> float:
    try:
        number = math.nan if _spells_missing(value) else float(value)
    except OverflowError:
        return math.nan
    except ValueError:
        raise BadRecord(f"The field {quote(name)} is numeric, but holds {quote(value)}.") from None
    return number if math.isfinite(number) else math.nan
