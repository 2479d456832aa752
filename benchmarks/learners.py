"""Time our learners beside MOA's, River's and SAMLB's: test-then-train on one core, on the same rows.

    python -m benchmarks.learners FOLDER_OF_ARFF_FILES

Each side first runs untimed, to warm up. Then they take turns, and the median counts. Reading the rows is
not timed. Needs a JDK and Maven.
"""

import argparse
import json
import platform
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from rich.console import Console
from rich.table import Table

from benchmarks import peers
from goowe.learners import create_learner
from goowe.learners.base import PREDICT, Steps
from goowe_replay import open_source


class Comparison(NamedTuple):
    """Our learner against the fastest of some peers, on as many rows as the option `rows` says."""

    learner: str
    peers: tuple[str, ...]
    rows: str = "rows"


# MOA's learners with the settings that ours have by default.
RIVALS = {
    "aue2": "meta.AccuracyUpdatedEnsemble",
    "oaue": "meta.OnlineAccuracyUpdatedEnsemble",
    "awe": "meta.AccuracyWeightedEnsemble -n 10 -r 10 -l (trees.HoeffdingTree -e 2000000 -g 100 -c 0.01)",
    "dwm": "meta.DynamicWeightedMajority -e 25",
    "learn-nse": "meta.LearnNSE -p 500 -e 25 -s ERROR",
    "oza-bag": "meta.OzaBag",
    "oza-boost": "meta.OzaBoost",
    "leveraging-bag": "meta.LeveragingBag",
}
COMPARISONS = {
    "goowe": Comparison("goowe", (f"moa {RIVALS['aue2']}", f"moa {RIVALS['oaue']}")),
    "plus": Comparison(
        "goowe-plus", ("moa meta.AdaptiveRandomForest -s 10", "river 10", "samlb 10"), "forest_rows"
    ),
    "plus-srp": Comparison("goowe-plus", ("moa meta.StreamingRandomPatches -s 100",), "slow_rows"),
    **{name: Comparison(name, (f"moa {learner}",), "rival_rows") for name, learner in RIVALS.items()},
}
WARM_UP_SECONDS = {"moa": 3.0, "river": 0.2, "samlb": 0.2, "ours": 0.2}
BATCH_ROWS = 4096


class Stream(NamedTuple):
    """Categories and classes are numbered in order of first appearance."""

    x: NDArray[np.float64]
    y: NDArray[np.int32]
    nominal: NDArray[np.bool_]


def read_stream(path: Path, rows: int) -> Stream:
    def codes(column: pa.ChunkedArray) -> NDArray[Any]:
        return column.cast(pa.string()).combine_chunks().dictionary_encode().indices.to_numpy(False)

    batches = list(open_source(str(path), limit=rows).batches())
    columns = pa.Table.from_batches([batch.features for batch in batches]).columns
    nominal = np.array([not pa.types.is_floating(column.type) for column in columns])
    x = [
        codes(column) if is_nominal else column.to_numpy()
        for column, is_nominal in zip(columns, nominal, strict=True)
    ]
    y = codes(pa.chunked_array([batch.labels for batch in batches]))
    return Stream(np.column_stack(x).astype(np.float64), y.astype(np.int32), nominal)


def run_ours(name: str, stream: Stream, rows: int) -> dict[str, float]:
    """As in the worker, the learner gets batches, hears of a class only as it learns it, and logs weights."""
    x, y = stream.x[:rows], stream.y[:rows]
    serial, row = np.arange(rows), np.repeat(np.arange(rows, dtype=np.int32), 2)
    label = np.column_stack([np.full(rows, PREDICT, np.int32), y]).ravel()
    new_class_at = set(2 * np.unique(y, return_index=True)[1] + 1)
    cuts = sorted({*range(2 * BATCH_ROWS, 2 * rows, 2 * BATCH_ROWS), *new_class_at, 2 * rows})
    learner, classes = create_learner(name), 0
    wall, cpu = time.perf_counter(), time.thread_time()
    learner.widen(stream.nominal, classes)
    learner.run(Steps(x, serial, row[:1], label[:1]))
    predicted = [np.array([-1])]
    for begin, end in pairwise(cuts):
        if begin in new_class_at:
            classes += 1
            learner.widen(stream.nominal, classes)
        outcome = learner.run(Steps(x, serial, row[begin:end], label[begin:end]))
        predicted.append(outcome.probabilities.argmax(axis=1))
    right = np.count_nonzero(np.concatenate(predicted) == y)
    return {"wall": time.perf_counter() - wall, "cpu": time.thread_time() - cpu, "right": int(right)}


class Contestants(ExitStack):
    """Runs "ours NAME", "moa LEARNER", "river TREES" or "samlb TREES" on the current stream."""

    def __init__(self) -> None:
        super().__init__()
        self._peers: dict[str, peers.Peer] = {}
        self._warm: set[str] = set()
        self._arrays = Path(self.enter_context(tempfile.TemporaryDirectory()), "stream.npz")

    def load(self, path: Path, rows: int) -> None:
        self.stream, self._path, self._loaded = read_stream(path, rows), path, set[str]()

    def run(self, contestant: str, rows: int) -> dict[str, float]:
        side, _, learner = contestant.partition(" ")
        if contestant not in self._warm:
            self._warm.add(contestant)
            spent, count = 0.0, 500
            while spent < WARM_UP_SECONDS[side]:
                spent, count = spent + self.run(contestant, min(rows, count))["wall"], 2 * count
        return (
            run_ours(learner, self.stream, rows)
            if side == "ours"
            else self._peer(side).ask("run", learner, rows)
        )

    def _peer(self, side: str) -> peers.Peer:
        if side not in self._peers:
            if side == "moa":
                # The serial collector is the quickest for one thread.
                options = "-XX:+UseSerialGC", "-Xms2g", "-Xmx2g"
                command = peers.java_command(peers.RUNNERS / "MoaRunner.java", peers.MOA, options=options)
            else:
                python = peers.python_with(peers.RIVER if side == "river" else peers.SAMLB)
                command = [python, str(peers.RUNNERS / "forest_runner.py"), side]
            self._peers[side] = self.enter_context(peers.running(command))
        if side not in self._loaded:
            self._loaded.add(side)
            if side != "moa":
                np.savez(self._arrays, **self.stream._asdict())
            rows = len(self.stream.y)
            if self._peers[side].ask("load", self._path if side == "moa" else self._arrays, rows) != rows:
                sys.exit(f"{side} read another number of rows from {self._path} than we did.")
        return self._peers[side]


def measure(options: argparse.Namespace) -> Iterator[dict[str, Any]]:
    paths = [options.folder / f"{name}.arff" for name in options.streams] or sorted(
        options.folder.glob("*.arff")
    )
    if not paths or not all(path.is_file() for path in paths):
        sys.exit(f"{options.folder} does not hold the ARFF files asked for.")
    with Contestants() as contestants:
        for path in paths:
            contestants.load(path, max(getattr(options, COMPARISONS[name].rows) for name in options.compare))
            for name in options.compare:
                comparison = COMPARISONS[name]
                rows = min(getattr(options, comparison.rows), len(contestants.stream.y))
                ours = f"ours {comparison.learner}"
                runs: dict[str, list[dict[str, float]]] = {side: [] for side in (ours, *comparison.peers)}
                for _ in range(options.repeats):
                    for side, own in runs.items():
                        own.append(contestants.run(side, rows))
                sides = {
                    side: {
                        "rows_per_second": rows / median(run[options.clock] for run in own),
                        "accuracy": own[0]["right"] / rows,
                    }
                    for side, own in runs.items()
                }
                fastest = max(sides[peer]["rows_per_second"] for peer in comparison.peers)
                ratio = sides[ours]["rows_per_second"] / fastest
                print(f"{path.stem}, {name}: {ratio:.1f} times as fast", file=sys.stderr)
                yield {"comparison": name, "stream": path.stem, "rows": rows, "sides": sides, "ratio": ratio}


def show(name: str, results: list[dict[str, Any]], summary: dict[str, float]) -> None:
    caption = f"Geometric mean {summary['geometric_mean']:.1f}, least {summary['least']:.1f}"
    table = Table("stream", "rows", title=f"{name}: rows a second (accuracy, %)", caption=caption)
    for heading in *results[0]["sides"], "ratio":
        table.add_column(heading, justify="right")
    for result in results:
        cells = [
            f"{side['rows_per_second']:,.0f} ({side['accuracy'] * 100:.2f})"
            for side in result["sides"].values()
        ]
        table.add_row(result["stream"], f"{result['rows']:,}", *cells, f"{result['ratio']:.1f}")
    Console(width=150).print(table)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    option = parser.add_argument
    option("folder", type=Path)
    option("--streams", nargs="+", default=[], metavar="NAME", help="default: every ARFF file in the folder")
    option(
        "--compare", nargs="+", choices=[*COMPARISONS, "rivals"], default=[*COMPARISONS], help="default: all"
    )
    option("--rows", type=int, default=100_000, help="the most rows for goowe (%(default)s)")
    option("--forest-rows", type=int, default=100_000, help="the most for the 10-tree forests (%(default)s)")
    option("--slow-rows", type=int, default=5_000, help="the most for the 100-tree SRP (%(default)s)")
    option("--rival-rows", type=int, default=20_000, help="the most for each rival ensemble (%(default)s)")
    option("--repeats", type=int, default=3, help="default: %(default)s")
    option(
        "--clock", choices=["wall", "cpu"], default="wall", help="cpu: the thread's time, for a busy machine"
    )
    option("--json", type=Path, metavar="FILE", help="also write all figures here")
    options = parser.parse_args()
    options.compare = [
        name for given in options.compare for name in (RIVALS if given == "rivals" else [given])
    ]

    results, summaries = list(measure(options)), {}
    for name in options.compare:
        own = [result for result in results if result["comparison"] == name]
        ratios = [result["ratio"] for result in own]
        summaries[name] = {"geometric_mean": geometric_mean(ratios), "least": min(ratios)}
        show(name, own, summaries[name])
    if options.json:
        about = {"machine": platform.platform(), "repeats": options.repeats, "clock": options.clock}
        options.json.write_text(json.dumps({**about, "summaries": summaries, "results": results}, indent=1))


if __name__ == "__main__":
    main()
