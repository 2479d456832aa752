"""Noise and class imbalance, over any stream."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from goowe_replay.arrays import NOMINAL
from goowe_replay.errors import SourceError
from goowe_replay.rows import Cursor, Derived, Rows, Source

_BLOCK = 16_384
_MAX_BLOCKS_WITHOUT_A_ROW = 64


def _blocks(source: Source) -> Iterator[Rows]:
    cursor = Cursor(source)
    while rows := cursor.take(_BLOCK):
        yield rows


class _Values:
    """The values of a nominal column: those declared, then those met so far."""

    def __init__(self, declared: Sequence[str] = ()) -> None:
        self.known = pa.array(declared, pa.string())

    def codes(self, column: pa.Array) -> np.ndarray:
        """Each value's place among the known ones, or -1 if it is missing."""
        text = column.cast(pa.string())
        self.known = pa.concat_arrays([self.known, text.unique().drop_null()]).unique()
        return pc.index_in(text, self.known).fill_null(-1).to_numpy()


class Imbalanced(Derived):
    """Thins a stream, in its own order, until its classes have the given shares. With none, equal shares."""

    def __init__(self, source: Source, shares: Sequence[float] | None, seed: Sequence[int]) -> None:
        super().__init__(source)
        self.shares = np.array([1.0] * len(source.classes) if shares is None else shares)
        self.seed = seed
        self.rows, self.drifts = None, ()

    def batches(self) -> Iterator[Rows]:
        random = np.random.default_rng([*self.seed, 4])
        classes = _Values(self.source.classes)
        seen = np.zeros(len(self.shares))
        barren = 0
        for rows in _blocks(self.source):
            codes = classes.codes(rows.labels)
            if len(classes.known) > len(self.shares) or 0 < len(self.classes) < len(self.shares):
                raise SourceError(
                    f"ImbalancedStream has {len(self.shares)} shares (-c) for {len(classes.known)} classes."
                )
            seen += np.bincount(codes[codes >= 0], minlength=len(seen))
            # The class that is scarcest for its share is kept whole. A row with no label is dropped.
            demand = np.append(self.shares * (seen > 0) / np.maximum(seen, 1), 0)
            kept = np.flatnonzero(random.random(len(rows)) * demand.max() < demand[codes])
            barren = 0 if len(kept) else barren + 1
            if len(kept):
                yield rows.take(kept)
            elif self.endless and barren > _MAX_BLOCKS_WITHOUT_A_ROW:
                raise SourceError("ImbalancedStream finds no rows of the classes that it is asked for.")


class Noisy(Derived):
    """Adds noise to a stream.

    A number gets Gaussian noise of `feature_noise` times its column's deviation. A nominal value becomes
    another with the chance `feature_noise`, and a label with the chance `label_noise`.
    """

    def __init__(self, source: Source, feature_noise: float, label_noise: float, seed: Sequence[int]) -> None:
        super().__init__(source)
        self.feature_noise, self.label_noise, self.seed = feature_noise, label_noise, seed

    def batches(self) -> Iterator[Rows]:
        random = np.random.default_rng([*self.seed, 5])
        classes = _Values(self.classes)
        for rows in _blocks(self.source):
            features = rows.features
            if self.feature_noise:
                columns = [self._disturbed(column, random) for column in features.columns]
                features = pa.record_batch(columns, schema=features.schema)
            yield replace(
                rows, features=features, labels=_swapped(rows.labels, classes, self.label_noise, random)
            )

    def _disturbed(self, column: pa.Array, random: np.random.Generator) -> pa.Array:
        if column.type in (NOMINAL, pa.string(), pa.bool_()):
            return _swapped(column, _Values(), self.feature_noise, random).cast(column.type)
        if column.type != pa.float64():
            return column
        deviation = pc.stddev(column.filter(pc.is_finite(column))).as_py() or 0.0
        return pc.add(column, random.standard_normal(len(column)) * deviation * self.feature_noise)


def _swapped(column: pa.Array, values: _Values, chance: float, random: np.random.Generator) -> pa.Array:
    codes = values.codes(column)
    if len(values.known) < 2:
        return column
    steps = random.integers(1, len(values.known), len(codes)) * (random.random(len(codes)) < chance)
    return values.known.take(pa.array((codes + steps) % len(values.known), mask=codes < 0))
