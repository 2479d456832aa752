"""The rivals of benchmarks/rivals.py. A line of input has a rival, a stream, its file and one for scores.

A rival is told which columns are ids, amounts and text. A label is known after all rows whose time is at or
before its own. In a stream without times, a row's time is its number, and its label comes 100 rows later.
"""

import json
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import vowpalwabbit
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

IDS = {
    "cards": ["customer_id", "terminal_id"],
    "flights": ["carrier", "flight", "tailnum", "origin", "dest"],
    "hotels": ["agent", "company", "market_segment"],
    "trust": ["rater_id", "rated_id"],
}
AMOUNTS = {"cards": "amount", "hotels": "adr"}
TEXTS = {"sms": ["text"], "news": ["title", "body"]}
HOUR = 3600
WINDOWS, ROW_WINDOWS = [2 * HOUR, 24 * HOUR, 7 * 24 * HOUR, 30 * 24 * HOUR], [100, 1000, 10_000]
EVER = 2**32  # Seconds.
MOST_VALUES = 400
TREES = {"objective": "binary", "num_leaves": 31, "learning_rate": 0.07, "lambda_l2": 10, "min_data": 30}


class Stream:
    """Classes are numbered in sorted order."""

    def __init__(self, name: str, path: str) -> None:
        self.name, table = name, pd.read_parquet(path)
        self.y, classes = pd.factorize(table.pop("label"), sort=True)
        self.rows, self.classes, self.ids = len(table), len(classes), IDS.get(name, [])
        self.x = table.drop(columns=["time", "label_time", "due", *TEXTS.get(name, [])], errors="ignore")
        self.texts = table[TEXTS[name]].fillna("").agg(" ".join, axis=1) if name in TEXTS else None
        if "time" in table:
            self.x = self.x.assign(hour=table["time"].dt.hour, weekday=table["time"].dt.day_of_week)
            self.time, self.known = (
                table[column].to_numpy().astype("datetime64[s]").astype(np.int64)
                for column in ("time", "due" if "due" in table else "label_time")
            )
            self.windows = WINDOWS
        else:
            self.time, self.known, self.windows = (
                np.arange(self.rows),
                np.arange(self.rows) + 100,
                ROW_WINDOWS,
            )
        self.categories = [
            name for name in self.x if name in self.ids or not pd.api.types.is_numeric_dtype(self.x[name])
        ]

    def refits(self, count: int) -> Iterator[tuple[Any, slice]]:
        """The rows whose labels are known at each refit, and the rows that it then predicts."""
        for part in range(1, count):
            begin, end = self.rows * part // count, self.rows * (part + 1) // count
            known = np.flatnonzero(self.known[:begin] < self.time[begin])
            if len(np.unique(self.y[known])) > 1:
                yield known, slice(begin, end)

    def even_scores(self) -> Any:
        return np.full((self.rows, self.classes), 1 / self.classes)


def store_features(stream: Stream, codes: Any) -> Iterator[Any]:
    """What a feature store would give for an id when each row is served. It works in order of id."""
    order = np.argsort(codes, kind="stable")
    back, rows = np.argsort(order), np.arange(stream.rows)
    now, known = (2 * EVER * codes + stream.time)[order], 2 * EVER * codes + stream.known
    by_known = np.argsort(known)
    known, positives = known[by_known], np.append(0, stream.y[by_known].cumsum())
    amount = AMOUNTS.get(stream.name)
    amounts = np.append(0, stream.x[amount].to_numpy()[order].cumsum()) if amount else None
    labels = np.searchsorted(known, now)
    for window in [*stream.windows, EVER]:
        first, first_label = np.searchsorted(now, now - window), np.searchsorted(known, now - window)
        with np.errstate(invalid="ignore"):
            yield (rows - first)[back]
            yield ((positives[labels] - positives[first_label]) / (labels - first_label))[back]
            if amounts is not None:
                yield ((amounts[rows] - amounts[first]) / (rows - first))[back]


def boosted_trees(stream: Stream) -> Any:
    codes = {name: pd.factorize(stream.x[name])[0] for name in stream.categories}
    # As a category, an id with many values is slow and overfits, so the store stands in for it.
    given = [name for name in stream.x if name not in codes or codes[name].max() < MOST_VALUES]
    columns = [codes.get(name, stream.x[name]) for name in given]
    for own in [np.zeros(stream.rows, np.int64), *map(codes.get, stream.ids)]:  # First the whole stream.
        columns += store_features(stream, own)
    x, scores = np.column_stack([np.asarray(column, np.float32) for column in columns]), stream.even_scores()
    categorical = [at for at, name in enumerate(given) if name in codes]
    for known, served in stream.refits(20):
        rows = lightgbm.Dataset(x[known], stream.y[known], categorical_feature=categorical)
        trees = lightgbm.train(TREES | {"num_threads": 1, "verbose": -1, "force_col_wise": True}, rows, 120)
        scores[served, 1] = trees.predict(x[served], num_threads=1)
    scores[:, 0] = 1 - scores[:, 1]
    return scores


def tf_idf(stream: Stream) -> Any:
    assert stream.texts is not None
    texts, scores = stream.texts.to_numpy(), stream.even_scores()
    # Short messages do best on runs of letters, and articles on words.
    terms = {"analyzer": "char_wb", "ngram_range": (2, 4)} if stream.name == "sms" else {"min_df": 2}
    for known, served in stream.refits(20 if stream.classes == 2 else 10):
        vectors = TfidfVectorizer(sublinear_tf=True, dtype=np.float32, **terms)
        model = LogisticRegression(alpha=0.05, solver="newton-cg")  # L-BFGS is slow with many classes.
        model.fit(vectors.fit_transform(texts[known]), stream.y[known])
        scores[served] = 0
        scores[served, model.classes_] = model.predict_proba(vectors.transform(texts[served]))
    return scores


def vowpal_features(stream: Stream) -> list[str]:
    """Categories are in the namespace c. A number comes scaled, and as the twentieth that it lies in."""
    categories, numbers = [["|c"] * stream.rows], [["|n"] * stream.rows]
    for at, (name, column) in enumerate(stream.x.items()):
        if name in [*stream.categories, "hour", "weekday"]:
            categories.append([f"{at}={code}" for code in pd.factorize(column)[0].tolist()])
        else:
            scaled = ((column - column.mean()) / column.std()).fillna(0).tolist()
            bins = (column.rank(pct=True) * 20).fillna(-1).astype(int).tolist()
            numbers.append([f"x{at}:{value:.3f} {at}={bin}" for value, bin in zip(scaled, bins, strict=True)])
    if stream.texts is not None:
        numbers.append(
            [" ".join({"|w": 0} | dict.fromkeys(re.findall(r"\w+", x.lower()))) for x in stream.texts]
        )
    return list(map(" ".join, zip(*categories, *numbers, strict=True)))


def vowpal_wabbit(stream: Stream, *options: str) -> Any:
    """Each row goes through its driver twice: bare when it is served, and again with its label."""
    features, is_binary = vowpal_features(stream), stream.classes == 2
    labels = (2 * stream.y - 1 if is_binary else stream.y + 1).tolist()
    lines = features + [f"{label} {row}" for label, row in zip(labels, features, strict=True)]
    order = np.argsort(
        np.append(2 * stream.time, 2 * np.maximum(stream.known, stream.time) + 1), kind="stable"
    )
    kind = ["--link=logistic"] if is_binary else [f"--oaa={stream.classes}", "--probabilities"]
    with tempfile.TemporaryDirectory() as folder:
        rows, answers = Path(folder, "rows"), Path(folder, "answers")
        rows.write_text("".join(f"{lines[at]}\n" for at in order.tolist()), "utf-8")
        words = ["-d", str(rows), "-p", str(answers), "-b", "22", "--loss_function=logistic", "--quiet"]
        vowpalwabbit.Workspace(arg_list=[*words, *kind, *options]).finish()
        numbers = np.array(re.sub(r"\d+:", "", answers.read_text()).split(), np.float64)
    scores = numbers.reshape(len(order), -1)[order < stream.rows]
    return np.column_stack([1 - scores, scores]) if is_binary else scores


def vowpal_wabbit_tuned(stream: Stream) -> Any:
    is_wide = stream.texts is not None or len(stream.categories) > 8
    return vowpal_wabbit(stream, *(["--coin"] if is_wide else ["-q", "cc", "-l", "0.2"]))


RIVALS = {"lightgbm": boosted_trees, "tf-idf": tf_idf, "vw": vowpal_wabbit, "vw-tuned": vowpal_wabbit_tuned}

for line in sys.stdin:
    rival, name, path, out = line.rstrip("\n").split("\t")
    started = time.process_time()
    scores = RIVALS[rival](Stream(name, path))
    seconds = time.process_time() - started
    np.save(out, scores)
    print(json.dumps(seconds), flush=True)
