"""Which fields get columns, and which give them back."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from goowe.features.fields import Field

# After the first row, this many columns are to be had at first sight, and one more every few reviews.
QUICK_PLACES, REVIEWS_PER_QUICK_PLACE = 64, 8
# And this many in all, with some more at each review.
PLACES, PLACES_PER_REVIEW = 256, 64
# The items of a large list or map leave a reserve for other fields.
_LARGE, _RESERVE = 64, 32
# A column may be idle for about as long as it has served, so that it outlasts a bad spell.
_IDLE_ROWS, _IDLE_GAPS, _MOST_SERVED = 512, 8, 1_000_000
# A few idle fields cost little, and may be rare ones that matter.
_FEW_IDLE, _ROWS_FOR_FEW = 8, 100_000


def with_room(names: list[str], fields: list[Field], room: int) -> list[str]:
    """The names that get a column, in order. The items of the largest lists and maps are the last to."""
    siblings = Counter(name.rpartition(".")[0] for name in (*names, *(field.name for field in fields)))
    siblings[""] = 0
    taken: list[str] = []
    for size, name in sorted((siblings[name.rpartition(".")[0]], name) for name in names):
        if len(taken) < room - (_RESERVE if size > _LARGE else 0):
            taken.append(name)
    return sorted(taken)


def has_idle_column(field: Field, rows: int) -> bool:
    """Whether it is time to drop the column that the field had before it changed its kind."""
    served = min(field.turned - field.columns[-1].born, _MOST_SERVED)
    return len(field.columns) > 1 and rows - field.turned > _IDLE_ROWS + served


def idle_fields(counts: NDArray[Any], rows: int, crowded: bool) -> NDArray[np.bool_]:
    """The fields to drop. If the places have run out, those that have served least make room sooner."""
    silence, seen = rows - counts["last"], counts["seen"]
    if crowded:
        return (silence > _IDLE_ROWS) & (seen <= np.median(seen))
    usual_gap = (counts["last"] - counts["first"]) // np.maximum(1, seen - 1)
    idle = silence > _IDLE_ROWS + np.minimum(_IDLE_GAPS * usual_gap + seen, _MOST_SERVED)
    return idle if np.count_nonzero(idle) > _FEW_IDLE else idle & (silence > _ROWS_FOR_FEW)
