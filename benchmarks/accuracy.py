"""The tables of docs/goowe-plus.md: accuracy, log loss, a rare class, and what each member adds.

    python -m benchmarks.accuracy FOLDER_OF_ARFF_FILES RIVALS.tsv [--held-out FOLDER] [--deep FOLDER]

RIVALS.tsv has a line for each stream: `stream`, `rows`, and the accuracy (%) of each rival, whose column ends
in @100 or @1000 if its labels came that late. MOA and River are installed when first needed (MOA needs a JDK
and Maven), and their answers are kept in the cache folder.
"""

import argparse
import csv
import hashlib
import json
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from benchmarks import peers
from benchmarks.learners import Stream, read_stream
from goowe.evaluation.backtest import Backtest
from goowe.storage.arrays import enlarged
from goowe.user_cache import cache_root
from goowe_replay import open_source
from goowe_replay.schedule import schedule

DELAYS = (0, 100, 1000)
ARF, SRP = "meta.AdaptiveRandomForest -s 10", "meta.StreamingRandomPatches -s 10"
# A forest often gives a class exactly 0. Both sides' probabilities are raised to this.
LOG_LOSS_FLOOR = 1e-3
RARE_SHARE = 0.002
KINDS = {
    "neighbours": "neighbours",
    "prototypes": "prototypes",
    "additive": "additive-slow+additive-fast",
    "linear": "linear",
    "trend": "trend",
    "veteran trees": "trees-veteran",
    "concept trees": "trees-concept",
    "refitted trees": "trees-refit",
    "labels": "last-label+recent-labels+class-shares",
}

Row = Sequence[object]


class Run(NamedTuple):
    probabilities: NDArray[np.float64]  # 0 for a class that had not been learned yet.
    labels: NDArray[np.int32]
    megabytes: float

    def after(self, row: int) -> Run:
        return Run(self.probabilities[row + 1 :], self.labels[row + 1 :], self.megabytes)

    @property
    def accuracy(self) -> float:
        answered = self.probabilities.any(axis=1)
        return 100 * float(np.mean(answered & (self.probabilities.argmax(axis=1) == self.labels)))

    @property
    def log_loss(self) -> float:
        chances = self.probabilities[np.arange(len(self.labels)), self.labels]
        return -float(np.log(np.maximum(chances, LOG_LOSS_FLOOR)).mean())

    @property
    def calibration_error(self) -> float:
        """The gap between confidence and accuracy, over ten bins of confidence."""
        confidence = self.probabilities.max(axis=1)
        gaps = confidence - (self.probabilities.argmax(axis=1) == self.labels)
        return float(abs(np.bincount((confidence * 10).astype(int), gaps)).sum()) / len(gaps)


def run(
    path: Path, delay: int = 0, name: str = "goowe-plus", rows: int | None = None, **settings: Any
) -> Run:
    """As `goowe evaluate --label-delay` does it: row i's label comes after row i + delay is predicted."""
    source = open_source(str(path), limit=rows)
    backtest, batches = Backtest(source, name, settings, delay, {}), list(source.batches())
    parts = [progress.probabilities for progress in backtest.run(schedule(batches, label_delay=delay))]
    labels = [str(label) for batch in batches for label in batch.labels.to_pylist()]
    codes = {label: code for code, label in enumerate(dict.fromkeys([*backtest.model.classes, *labels]))}
    probabilities = np.vstack([enlarged(np.nan_to_num(part), (len(part), len(codes))) for part in parts])
    return Run(
        probabilities, np.array([codes[label] for label in labels]), backtest.model.learner.nbytes / 1e6
    )


def chances_of_class_1(stream: Stream) -> NDArray[np.float64]:
    columns = {
        f"x{at}": np.char.mod("c%g", column) if nominal else column
        for at, (column, nominal) in enumerate(zip(stream.x.T, stream.nominal, strict=True))
    }
    with tempfile.TemporaryDirectory() as folder:
        pq.write_table(pa.table(columns | {"label": stream.y.astype(str)}), path := Path(folder, "s.parquet"))
        done = run(path)
    return done.probabilities[:, done.labels[stream.y.argmax()]]


def average_precision(chances: NDArray[np.float64], positive: NDArray[np.bool_]) -> float:
    """The area under the precision-recall curve, in steps. Equal chances are one step."""
    step = np.unique(-chances, return_inverse=True)[1]
    hits = np.bincount(step, positive)
    return float((hits * hits.cumsum() / np.bincount(step).cumsum()).sum() / hits.sum())


def thinned(stream: Stream, seed: int) -> Stream:
    """All rows of the commoner class as class 0, and so few of the other that they are RARE_SHARE of all."""
    rare = stream.y == np.bincount(stream.y).argmin()
    count = round(np.count_nonzero(~rare) * RARE_SHARE / (1 - RARE_SHARE))
    kept = ~rare
    kept[np.random.default_rng(seed).choice(np.flatnonzero(rare), count, replace=False)] = True
    return Stream(stream.x[kept], rare[kept].astype(np.int32), stream.nominal)


class Peers(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self._running: dict[str, peers.Peer] = {}

    def moa(self, path: Path, learner: str, delay: int = 0) -> dict[str, float]:
        return self._ask("MoaQuality.java", path, learner, delay, LOG_LOSS_FLOOR)

    def river(self, stream: Stream, learner: str) -> NDArray[np.float64]:
        with tempfile.TemporaryDirectory() as folder:
            np.savez(path := Path(folder, "stream.npz"), **stream._asdict())
            return np.array(self._ask("river_ranking.py", path, learner))

    def _ask(self, runner: str, path: Path, *words: object) -> Any:
        source = peers.RUNNERS / runner
        question = source.read_bytes() + path.read_bytes() + repr((peers.MOA, peers.RIVER, words)).encode()
        answer = cache_root() / "peers" / f"{hashlib.sha256(question).hexdigest()[:32]}.json"
        if not answer.exists():
            if runner not in self._running:
                command = (
                    peers.java_command(source, peers.MOA, options=["-XX:+UseSerialGC"])
                    if source.suffix == ".java"
                    else [peers.python_with(peers.RIVER), str(source)]
                )
                self._running[runner] = self.enter_context(peers.running(command))
            answer.write_text(json.dumps(self._running[runner].ask(path, *words)))
        return json.loads(answer.read_text())


class Tables:
    """Each method gives a table's heading and then its rows."""

    def __init__(self, options: argparse.Namespace, others: Peers) -> None:
        with options.rivals.open() as lines:
            self.rivals = {line.pop("stream"): line for line in csv.DictReader(lines, delimiter="\t")}
        self.paths = {name: options.folder / f"{name}.arff" for name in self.rivals}
        self.rows = {name: int(self.rivals[name].pop("rows")) for name in self.paths}
        self.options, self.others = options, others

    def ours(self, stream: str, delay: int = 0, name: str = "goowe-plus", **settings: Any) -> Run:
        return run(self.paths[stream], delay, name, self.rows[stream], **settings)

    def best_rival(self, name: str, delay: int) -> float:
        late = str(delay or "")
        return max(
            float(cell)
            for rival, cell in self.rivals[name].items()
            if cell and rival.partition("@")[2] == late
        )

    def accuracy(self) -> Iterator[Row]:
        figures = {
            name: [
                (
                    self.ours(name, delay).accuracy,
                    self.best_rival(name, delay),
                    self.ours(name, delay, "last-label").accuracy,
                )
                for delay in DELAYS
            ]
            for name in self.paths
        }
        return _by_delay(figures, DELAYS)

    def _beside_forests(self, folder: Path, delays: Sequence[int], forests: Sequence[str]) -> Iterator[Row]:
        """Counted from the first label on, as MOA guesses before it and we give no answer."""
        figures = {
            path.stem: [
                (
                    run(path, delay).after(delay).accuracy,
                    max(self.others.moa(path, each, delay)["accuracy_from_first_label"] for each in forests),
                    run(path, delay, "last-label").after(delay).accuracy,
                )
                for delay in delays
            ]
            for path in sorted(folder.glob("*.arff"))
        }
        return _by_delay(figures, delays)

    def held_out(self) -> Iterator[Row]:
        return self._beside_forests(self.options.held_out, (DELAYS[0], DELAYS[-1]), (ARF, SRP))

    def deep(self) -> Iterator[Row]:
        return self._beside_forests(self.options.deep, DELAYS[:1], (ARF,))

    def log_loss(self) -> Iterator[Row]:
        yield "Stream", "Log loss", "ARF's log loss", "Calibration error", "Model (MB)"
        wins = 0
        for name in self.paths:
            ours, theirs = self.ours(name), self.others.moa(self.paths[name], ARF)["log_loss"]
            wins += ours.log_loss < theirs
            yield (
                name,
                *(f"{x:.3f}" for x in (ours.log_loss, theirs, ours.calibration_error)),
                f"{ours.megabytes:.0f}",
            )
        yield "Lower than ARF's", f"{wins} of {len(self.paths)}", "", "", ""

    def rare(self) -> Iterator[Row]:
        yield "Stream", "Rare rows", "goowe-plus", "River's ARF", "River's logistic regression"
        for name, path in self.paths.items():
            if (stream := read_stream(path, self.rows[name])).y.max() == 1:
                thin = thinned(stream, seed=1)
                chances = (
                    chances_of_class_1(thin),
                    *(self.others.river(thin, x) for x in ("arf", "logistic")),
                )
                yield name, thin.y.sum(), *(f"{average_precision(x, thin.y == 1):.4f}" for x in chances)

    def members(self) -> Iterator[Row]:
        yield "Without", "Error ratio", "Accuracy lost most (points)"
        full = {name: self.ours(name).accuracy for name in self.paths}
        yield "nothing", _error_ratio((full[name], self.best_rival(name, 0)) for name in full), ""
        for kind, mute in KINDS.items():
            left = {name: self.ours(name, mute=mute).accuracy for name in self.paths}
            worst = sorted(full, key=lambda name: left[name] - full[name])[:3]
            losses = ", ".join(f"{name} {full[name] - left[name]:.2f}" for name in worst)
            yield kind, _error_ratio((left[name], self.best_rival(name, 0)) for name in left), losses


def _error_ratio(accuracies: Iterable[Sequence[float]]) -> str:
    return f"{geometric_mean((100 - ours) / (100 - theirs) for ours, theirs, *_ in accuracies):.3f}"


def _by_delay(figures: dict[str, list[tuple[float, float, float]]], delays: Sequence[int]) -> Iterator[Row]:
    yield "Stream", *(x for delay in delays for x in (f"Ours, {delay} late", "Rival", "Last label"))
    for name, triples in figures.items():
        yield name, *(f"{accuracy:.2f}" for triple in triples for accuracy in triple)
    by_delay = list(zip(*figures.values(), strict=True))
    yield "Error ratio", *(x for triples in by_delay for x in (_error_ratio(triples), "", ""))
    leads = [min(ours - theirs for ours, theirs, _ in triples) for triples in by_delay]
    yield "Least lead", *(x for lead in leads for x in (f"{lead:+.2f}", "", ""))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    names = ["accuracy", "log_loss", "rare", "members", "held_out", "deep"]
    parser.add_argument("folder", type=Path)
    parser.add_argument("rivals", type=Path)
    parser.add_argument(
        "--held-out", type=Path, metavar="FOLDER", help="more ARFF files, run beside MOA's forests"
    )
    parser.add_argument("--deep", type=Path, metavar="FOLDER", help="likewise, beside ARF with prompt labels")
    parser.add_argument("--tables", nargs="+", choices=names, default=names, help="default: all")
    options = parser.parse_args()
    with Peers() as others:
        tables = Tables(options, others)
        for name in options.tables:
            if getattr(options, name, True):
                heading, *rows = getattr(tables, name)()
                print(f"\n## {name}\n")
                for row in heading, ["---"] * len(heading), *rows:
                    print("|", " | ".join(map(str, row)), "|", flush=True)


if __name__ == "__main__":
    main()
