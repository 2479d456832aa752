"""Carrying out runs, and keeping each result in a file so that a comparison can be resumed."""

import glob
import hashlib
import json
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

import goowe_replay
from goowe.errors import GooweError
from goowe.evaluation.backtest import Backtest
from goowe.evaluation.study import Run
from goowe.evaluation.survey import Survey
from goowe.evaluation.tables import Result
from goowe_replay import Rows, Source, open_source
from goowe_replay.recipes.words import split_words
from goowe_replay.schedule import schedule

_PACKAGES = (Path(__file__).parents[1], Path(goowe_replay.__file__).parent)
_CURVE_POINTS = 200
_LEAST_ROWS_A_POINT = 200
_LEAST_STEPS = 20
_SHARES_OF_A_STEP = np.arange(1, 21) / 20


def open_stream(run: Run) -> Source:
    return open_source(run.source, seed=run.seed, **run.options)


def carry_out(runs: Sequence[Run], advance: Callable[[int], None]) -> list[Result]:
    """Runs that share a stream, which is read once for all. `advance` is told of the rows that are done."""
    source = open_stream(runs[0])
    delay, join = runs[0].label_delay, runs[0].join
    evaluations = [
        Backtest(source, run.learner, {"seed": run.seed, **run.settings}, delay, join) for run in runs
    ]
    default_label = join.get("default_label") or None
    survey = Survey(source, evaluations[0].model.columns, default_label, join.get("classes", ()))
    histories = [[np.array([[0, 0, 0, each.model.learner.nbytes]])] for each in evaluations]
    for part in schedule(survey.watch(_pieces(source)), label_delay=delay, skip_label=default_label):
        for each, history in zip(evaluations, histories, strict=True):
            for progress in each.run([part]):
                history.append(_samples(history[-1][-1], each, progress.correct))
        advance(len(part.rows) * len(runs))
    if not evaluations[0].labelled:
        raise GooweError(f"{source.name} has no labelled row that comes after the first label.")
    read = survey.to_record()
    return [
        each.summary()
        | {
            "label_column": read["label_column"],
            "leaks": [leak["column"] for leak in read["leaks"]],
            "cpu_seconds_per_row": each.model.cpu_seconds / each.rows,
            "peak_bytes": int(max(samples[-1, 3] for samples in history)),
            "curve": _curve(np.concatenate(history)),
            "known_drifts": [int(row) for row in source.drifts if row < each.rows],
        }
        for each, history in zip(evaluations, histories, strict=True)
    ]


def _pieces(source: Source) -> Iterator[Rows]:
    """Batches short enough to follow a model's size, whether or not the stream's length is known."""
    done = 0
    for rows in source.batches():
        start = 0
        while start < len(rows):
            length = max((source.rows or done + start) // _LEAST_STEPS, 1000)
            yield rows.slice(start, start + length)
            start += length
        done += len(rows)


def _samples(before: np.ndarray, evaluation: Backtest, correct: np.ndarray) -> np.ndarray:
    """At some points of the latest step: rows, labelled rows, right answers and the model's size so far."""
    labelled = np.rint(_SHARES_OF_A_STEP * len(correct)).astype(int)
    after = [evaluation.rows, 0, 0, evaluation.model.learner.nbytes]
    samples = before + _SHARES_OF_A_STEP[:, None] * (after - before)
    samples[:, 1] = before[1] + labelled
    samples[:, 2] = before[2] + np.append(0, correct.cumsum())[labelled]
    return samples


def _curve(history: np.ndarray) -> list[list[float]]:
    """At evenly spaced rows: the row, the accuracy since the last, and the model's size."""
    rows = history[:, 0]
    marks = np.linspace(0, rows[-1], min(max(round(rows[-1]) // _LEAST_ROWS_A_POINT, 1), _CURVE_POINTS) + 1)
    labelled, correct, nbytes = (np.interp(marks, rows, column) for column in history.T[1:])
    known = np.diff(labelled) > 0
    accuracy = np.diff(correct)[known] / np.diff(labelled)[known]
    return np.column_stack([marks[1:][known], accuracy, nbytes[1:][known]]).round(5).tolist()


class Store:
    """A result is reused only while all of our code, and the stream's files, are unchanged."""

    def __init__(self, folder: Path) -> None:
        digest = hashlib.sha256()
        for package in _PACKAGES:
            for source in sorted(package.rglob("*.py")):
                digest.update(source.read_bytes())
        self._folder, self._version = folder, digest.hexdigest()

    def _conditions(self, run: Run) -> list[object]:
        words = [] if os.path.exists(run.source) else _all_words(run.source)
        names = [run.source, *words, run.options.get("labels_file")]
        paths = sorted({path for name in names if name for path in _files(os.path.expanduser(name))})
        return [self._version, [[path, os.path.getsize(path), os.path.getmtime(path)] for path in paths]]

    def load(self, run: Run) -> Result | None:
        try:
            result: Result = json.loads((self._folder / f"{run.key}.json").read_bytes())
        except FileNotFoundError, ValueError:
            return None
        return result if result.get("conditions") == self._conditions(run) else None

    def save(self, run: Run, result: Result) -> None:
        # A file that is cut short is not JSON, so its run is simply done again.
        text = json.dumps(result | {"conditions": self._conditions(run)})
        (self._folder / f"{run.key}.json").write_text(text, encoding="utf-8")


def _files(name: str) -> list[str]:
    """The files that a word may stand for: itself, those in a folder, or those that match a pattern."""
    named = [name] if os.path.exists(name) else glob.glob(name, recursive=True)
    inside = [os.path.join(top, file) for path in named for top, _, files in os.walk(path) for file in files]
    return [path for path in named + inside if os.path.isfile(path)]


def _all_words(recipe: str) -> list[str]:
    """The words of a stream's recipe, and of the recipes nested in it."""
    words = split_words(recipe)
    nested = [word for word in words if word != recipe and not os.path.isfile(word)]
    return words + [inner for word in nested for inner in _all_words(word)]
