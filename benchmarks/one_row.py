"""Time one row at a time, dicts in, beside River's 10-tree Adaptive Random Forest.

    python -m benchmarks.one_row FOLDER_OF_ARFF_FILES

Both sides call predict_one and then learn_one on the same dicts, already in memory, in a process of their own
and after a warm-up. They take turns, and the median counts. River's compiled trees take only numbers, and
it is many times slower without them, so it gets categories as numeric codes, made before the clock starts.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean, median

from rich.console import Console
from rich.table import Table

from benchmarks import peers
from goowe_replay import open_source

RUNNER = str(peers.RUNNERS / "one_row_runner.py")
WARM_UP_ROWS = 1000


def write_dicts(source: Path, rows: int, target: Path) -> int:
    batches = list(open_source(str(source), limit=rows).batches())
    records = [record for batch in batches for record in batch.features.to_pylist()]
    stream = {
        "x": [{name: value for name, value in record.items() if value is not None} for record in records],
        "y": [label for batch in batches for label in batch.labels.to_pylist()],
    }
    target.write_text(json.dumps(stream))
    return len(records)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    option = parser.add_argument
    option("folder", type=Path)
    option("--streams", nargs="+", default=[], metavar="NAME", help="default: every ARFF file in the folder")
    option("--learner", default="goowe-plus", help="default: %(default)s")
    option("--rows", type=int, default=5000, help="the most rows of a stream (%(default)s)")
    option("--repeats", type=int, default=3, help="default: %(default)s")
    option(
        "--clock", choices=["wall", "cpu"], default="wall", help="cpu: the thread's time, for a busy machine"
    )
    option("--river-python", help="a Python that has River (default: install one)")
    option("--json", type=Path, metavar="FILE", help="also write all figures here")
    options = parser.parse_args()
    folder = options.folder
    paths = [folder / f"{name}.arff" for name in options.streams] or sorted(folder.glob("*.arff"))
    if not paths:
        sys.exit(f"There are no ARFF files in {folder}.")

    table = Table(
        "stream", "rows", options.learner, "River's ARF", "ratio", title="Rows a second (accuracy, %)"
    )
    results = []
    with (
        tempfile.TemporaryDirectory() as scratch,
        peers.running([sys.executable, RUNNER, options.learner]) as ours,
        peers.running([options.river_python or peers.python_with(peers.RIVER), RUNNER, "river"]) as river,
    ):
        dicts = Path(scratch, "stream.json")
        for path in paths:
            rows = write_dicts(path, options.rows, dicts)
            for side in (ours, river):
                side.ask(dicts, WARM_UP_ROWS)
            turns = [(ours.ask(dicts, rows), river.ask(dicts, rows)) for _ in range(options.repeats)]
            speeds = [rows / median(run[options.clock] for run in runs) for runs in zip(*turns, strict=True)]
            accuracies, ratio = [run["right"] / rows for run in turns[0]], speeds[0] / speeds[1]
            cells = [
                f"{speed:,.0f} ({100 * right:.2f})" for speed, right in zip(speeds, accuracies, strict=True)
            ]
            table.add_row(path.stem, f"{rows:,}", *cells, f"{ratio:.1f}")
            results.append(
                {"stream": path.stem, "rows_per_second": speeds, "accuracy": accuracies, "ratio": ratio}
            )
            print(f"{path.stem}: {ratio:.1f} times as fast", file=sys.stderr)
    ratios = [result["ratio"] for result in results]
    table.caption = f"Geometric mean {geometric_mean(ratios):.1f}, least {min(ratios):.1f}"
    Console(width=150).print(table)
    if options.json:
        about = {"sides": [options.learner, "river"], "geometric_mean": geometric_mean(ratios)}
        options.json.write_text(json.dumps(about | {"results": results}, indent=1))


if __name__ == "__main__":
    main()
