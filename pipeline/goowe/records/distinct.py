"""The different values of an Arrow array, so that each is worked on once."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

_FEW = 32  # Up to so many values, a dict is done before Arrow has set out.


def distinct_values(array: pa.Array) -> tuple[list[Any], NDArray[np.int32]]:
    """The values in the order in which they first come, and each item's place among them: -1 for a null."""
    if len(array) > _FEW:
        coded = array.dictionary_encode()
        indices = coded.indices.fill_null(-1) if coded.null_count else coded.indices
        return coded.dictionary.to_pylist(), indices.to_numpy()
    places: dict[Any, int] = {}
    codes = [-1 if item is None else places.setdefault(item, len(places)) for item in array.to_pylist()]
    return list(places), np.array(codes, np.int32)
