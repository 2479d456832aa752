"""What Python keeps of each field, and how the fields are stored."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from goowe.features.categories import category_values
from goowe.features.known import (
    CATEGORY_CANDIDATES,
    FIELD,
    NAME_CANDIDATES,
    NONE,
    OWN_CATEGORIES,
    SIGHTINGS,
    Known,
    index_categories,
)
from goowe.limits import MAX_FEATURES
from goowe.records.cells import hash_text
from goowe.storage.archive import Arrays

_DERIVED = {
    "hash",
    "position",
    "nominal",
    "fixed",
    "block",
    "categories",
    "non_booleans",
    "false_code",
    "true_code",
}
_STORED = [name for name in FIELD.names or () if name not in _DERIVED]
_TOTALS = ("rows", "quick_places", "left_out")


class Column(NamedTuple):
    id: int
    nominal: bool
    born: int


@dataclass
class Field:
    """The first of its columns is in use. A second is of the kind that it had until the row `turned`."""

    name: str
    columns: list[Column] = field(default_factory=list)
    categories: list[str] = field(default_factory=list)
    turned: int = 0


def save_fields(known: Known, fields: list[Field], about: dict[str, Any]) -> Arrays:
    about = about | {name: getattr(known, name) for name in _TOTALS} | {"fields": list(map(vars, fields))}
    blocks = [
        (block, count) for block, count in known.fields[["block", "categories"]].tolist() if block != NONE
    ]
    categories = [known.categories[block, :count] for block, count in blocks]
    candidates = [known.category_candidates[block] for block, count in blocks if count == OWN_CATEGORIES]
    slots = np.flatnonzero(known.name_candidates["seen"])
    return {
        "about": np.frombuffer(json.dumps(about).encode(), np.uint8),
        **{f"counts.{name}": known.fields[name].copy() for name in _STORED},
        "sketches": known.sketches.copy(),
        "categories": _as_matrix(categories)[:, 1:].copy(),
        "category_candidates": _as_matrix(candidates),
        "name_candidates": np.column_stack([slots, _as_matrix([known.name_candidates[slots]])]),
    }


def _as_matrix(parts: list[NDArray[Any]]) -> NDArray[np.int64]:
    return np.concatenate([np.zeros(0, SIGHTINGS), *parts]).view(np.int64).reshape(-1, 4)


def load_fields(arrays: Mapping[str, NDArray[Any]]) -> tuple[Known, list[Field], dict[str, Any]]:
    """All that kernels use as an index is worked out anew or checked. A count that is not stored is 0."""
    about, known = json.loads(arrays["about"].tobytes()), Known()
    fields = [
        Field(
            own["name"],
            [Column(int(id), bool(kind), int(born)) for id, kind, born in own["columns"]],
            own["categories"],
            int(own["turned"]),
        )
        for own in about["fields"]
    ]
    if len(fields) > MAX_FEATURES:
        raise ValueError("there are too many fields")
    for name in _TOTALS:
        setattr(known, name, about[name])
    known.add_fields([hash_text(own.name) for own in fields])
    for name in _STORED:
        known.fields[name] = arrays.get(f"counts.{name}", 0)
    known.fields["hand"] %= OWN_CATEGORIES
    known.fields["nominal"] = [own.columns[0].nominal for own in fields]
    known.sketches[:] = arrays.get("sketches", 0)
    waiting = arrays["name_candidates"]
    known.name_candidates.view(np.int64).reshape(NAME_CANDIDATES, -1)[waiting[:, 0]] = waiting[:, 1:]

    sightings, candidates = arrays["categories"], arrays["category_candidates"]
    for index, own in enumerate(fields):
        if any(column.nominal for column in own.columns):
            count = len(own.categories)
            block = _load_categories(known, index, own.categories, sightings[:count])
            sightings = sightings[count:]
            if count == OWN_CATEGORIES:
                known.category_candidates[block].view(np.int64)[:] = candidates[:CATEGORY_CANDIDATES].ravel()
                candidates = candidates[CATEGORY_CANDIDATES:]
    if len(sightings) or len(candidates):
        raise ValueError("there are categories of no column")
    return known, fields, about


def _load_categories(known: Known, index: int, texts: list[str], sightings: NDArray[np.int64]) -> int:
    if len(texts) > OWN_CATEGORIES or len(sightings) != len(texts):
        raise ValueError("a column's categories do not fit their counts")
    known.give_block(index)
    counts, values = known.fields[index], category_values(texts)
    block = counts["block"]
    table = known.categories[block].view(np.int64).reshape(OWN_CATEGORIES, -1)[: len(texts)]
    table[:, 0], table[:, 1:] = [token for _, token in values], sightings
    counts["categories"] = len(texts)
    for code, (number, _) in enumerate(values):
        if number not in (0, 1):
            counts["non_booleans"] = 1
            break
        counts["true_code" if number else "false_code"] = code
    index_categories(known, block, len(texts))
    return int(block)
