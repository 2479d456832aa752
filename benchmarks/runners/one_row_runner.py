"""Either side of benchmarks/one_row.py. Each line of input names a file of dicts and a count of rows."""

import json
import sys
import time
from pathlib import Path
from typing import Any


def new_model(learner: str) -> Any:
    if learner == "river":
        from river.forest import ARFClassifier

        return ARFClassifier(n_models=10, seed=1)
    from goowe import Classifier

    return Classifier(learner)


def number_categories(records: list[dict[str, Any]]) -> None:
    codes: dict[str, dict[str, float]] = {}
    for record in records:
        for name, value in record.items():
            if isinstance(value, str):
                known = codes.setdefault(name, {})
                record[name] = known.setdefault(value, float(len(known)))


for line in sys.stdin:
    path, rows = line.rstrip("\n").split("\t")
    stream = json.loads(Path(path).read_text())
    if sys.argv[1] == "river":
        number_categories(stream["x"])
    pairs = list(zip(stream["x"], stream["y"], strict=True))[: int(rows)]
    model, right = new_model(sys.argv[1]), 0
    wall, cpu = time.perf_counter(), time.thread_time()
    for x, y in pairs:
        right += model.predict_one(x) == y
        model.learn_one(x, y)
    seconds = {"wall": time.perf_counter() - wall, "cpu": time.thread_time() - cpu}
    print(json.dumps({**seconds, "right": right}), flush=True)
