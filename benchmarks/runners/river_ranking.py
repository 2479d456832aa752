"""Answers "FILE.npz arf" and "FILE.npz logistic" with each row's probability of class 1, test-then-train."""

import json
import math
import sys

import numpy as np
from river import compose, forest, linear_model, preprocessing

for line in sys.stdin:
    path, name = line.rstrip("\n").split("\t")
    stream = np.load(path)
    nominal = np.flatnonzero(stream["nominal"]).tolist()
    if name == "arf":
        learner = forest.ARFClassifier(nominal_attributes=nominal, seed=1)
    else:
        numbers = compose.Discard(*nominal) | preprocessing.StandardScaler()
        categories = compose.Select(*nominal) | preprocessing.OneHotEncoder(drop_zeros=True)
        learner = (numbers + categories) | linear_model.LogisticRegression()
    chances = []
    for values, label in zip(stream["x"].tolist(), stream["y"].tolist(), strict=True):
        x = {feature: value for feature, value in enumerate(values) if not math.isnan(value)}
        chances.append(learner.predict_proba_one(x).get(True, 0.0))
        learner.learn_one(x, label == 1)
    print(json.dumps(chances), flush=True)
