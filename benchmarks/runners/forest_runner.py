"""Answers "load FILE.npz ROWS" and "run TREES ROWS": test-then-train over dicts in memory.

The argument says whose Adaptive Random Forest it is: river or samlb.
"""

import json
import math
import sys
import time

import numpy as np

if sys.argv[1] == "river":
    from river.forest import ARFClassifier
else:
    from samlb.framework.base import ARFClassifier

for line in sys.stdin:
    verb, subject, count = line.split("\t")
    if verb == "load":
        stream = np.load(subject)
        names = [str(feature) for feature in range(len(stream["nominal"]))]
        rows = [
            ({name: value for name, value in zip(names, x, strict=True) if not math.isnan(value)}, y)
            for x, y in zip(stream["x"][: int(count)].tolist(), stream["y"].tolist(), strict=False)
        ]
        print(len(rows), flush=True)
        continue
    # Categories go in as numbers: River is ten times slower with nominal_attributes, and SAMLB has none.
    learner = ARFClassifier(n_models=int(subject), seed=1)
    right, wall, cpu = 0, time.perf_counter(), time.thread_time()
    for x, y in rows[: int(count)]:
        right += learner.predict_one(x) == y
        learner.learn_one(x, y)
    answer = {"wall": time.perf_counter() - wall, "cpu": time.thread_time() - cpu, "right": right}
    print(json.dumps(answer), flush=True)
