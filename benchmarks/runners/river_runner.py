"""Answers "load FILE.npz ROWS" and "run TREES ROWS": River's forest, test-then-train over dicts in memory."""

import json
import math
import sys
import time

import numpy as np
from river import forest

for line in sys.stdin:
    verb, subject, count = line.split("\t")
    if verb == "load":
        stream = np.load(subject)
        rows = [
            ({feature: value for feature, value in enumerate(x) if not math.isnan(value)}, y)
            for x, y in zip(stream["x"][: int(count)].tolist(), stream["y"].tolist(), strict=False)
        ]
        print(len(rows), flush=True)
        continue
    # Categories go in as numbers: with nominal_attributes River is about ten times slower.
    learner = forest.ARFClassifier(n_models=int(subject), seed=1)
    right, wall, cpu = 0, time.perf_counter(), time.thread_time()
    for x, y in rows[: int(count)]:
        right += learner.predict_one(x) == y
        learner.learn_one(x, y)
    answer = {"wall": time.perf_counter() - wall, "cpu": time.thread_time() - cpu, "right": right}
    print(json.dumps(answer), flush=True)
