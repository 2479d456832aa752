"""The columns and how records are read."""

import json

import numpy as np

from goowe.storage.archive import Arrays, from_json_array

_OWN_CATEGORIES, _CANDIDATES = 992, 1024
_UNKNOWN_GAP = 1024


def migrate_model(arrays: Arrays) -> Arrays:
    """Version 1 kept no counts, so each column and category is taken to have served up to the last row.

    A column with an alias takes it as its name: that is the name in its file, and in live records.
    """
    old, model = json.loads(arrays["columns/texts"].tobytes()), from_json_array(arrays["model"])
    rows = model["rows"]
    fields = [
        {
            "name": old["aliases"].get(name, name),
            "columns": [[id, nominal, 0]],
            "categories": texts,
            "turned": 0,
        }
        for id, (name, nominal, texts) in enumerate(
            zip(old["names"], arrays["columns/nominal"].tolist(), old["categories"], strict=True)
        )
    ]
    sizes = [len(texts) for texts in old["categories"]]
    about = {
        "fields": fields,
        "rows": rows,
        "quick_places": 64,
        "places": 256,
        "left_out": 0,
        "next_id": len(fields),
        "crowded": False,
        "matched": [*model["options"]["drop"], *model["options"]["nominal"]],
    }
    new = {
        "about": np.frombuffer(json.dumps(about).encode(), np.uint8),
        "counts.seen": np.full(len(fields), rows),
        "counts.last": np.full(len(fields), rows),
        "counts.declared": arrays["columns/nominal"].astype(np.int64),
        "categories": np.tile([2, rows - _UNKNOWN_GAP, rows], (sum(sizes), 1)),
        "category_candidates": np.zeros((sizes.count(_OWN_CATEGORIES) * _CANDIDATES, 4), np.int64),
        "name_candidates": np.zeros((0, 5), np.int64),
    }
    kept = {name: array for name, array in arrays.items() if not name.startswith("columns/")}
    return kept | {f"columns/{name}": array for name, array in new.items()}
