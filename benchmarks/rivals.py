"""The whole backtest of each event stream beside its rivals: log loss, and CPU time without start-up.

    python -m benchmarks.rivals FOLDER [STREAM ...]

The main rival is LightGBM over a feature store, refitted after each 5% of the rows, or on text TF-IDF with a
logistic regression. Each side is timed from the Parquet file to its last prediction, over all its threads, in
a process that is already warm. The log loss is over the rows from 30% on.
"""

import argparse
import io
import json
import os
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from numpy.typing import NDArray

from benchmarks import peers
from benchmarks.events import SEVEN
from goowe.cli import main as goowe

PACKAGES = ("lightgbm==4.7.*", "vowpalwabbit==9.11.*", "scikit-learn==1.10.*", "pandas", "pyarrow")
TEXT_STREAMS = ("sms", "news")


def log_loss(scores: NDArray[np.float64], truth: NDArray[np.int64]) -> float:
    chances = scores[np.arange(len(truth)), truth][int(0.3 * len(truth)) :]
    return -float(np.log(np.maximum(chances, 1e-5)).mean())


def backtest_seconds(*words: object) -> float:
    started = time.process_time()
    with redirect_stdout(io.StringIO()):
        goowe(["evaluate", "--target", "label", *map(str, words)], standalone_mode=False)
    return time.process_time() - started


def measure(stream: str, options: argparse.Namespace, rivals: peers.Peer, scratch: Path) -> dict[str, Any]:
    """Each side's log loss and seconds. Our first run gives the scores, and loads the kernels."""
    table = pq.read_table(options.folder / f"{stream}.parquet").slice(0, options.rows)
    pq.write_table(table, path := scratch / f"{stream}.parquet")
    classes, truth = np.unique(table["label"].to_numpy(), return_inverse=True)

    def rival(name: str) -> tuple[float, float]:
        seconds = rivals.ask(name, stream, path, scratch / "scores.npy")
        return log_loss(np.load(scratch / "scores.npy"), truth), seconds

    backtest_seconds(path, *SEVEN[stream], "--scores", scratch / "scores.parquet")
    said = pq.read_table(scratch / "scores.parquet")
    scores = np.column_stack([said[f"p_{name}"].fill_null(0).to_numpy() for name in classes])
    return {
        "rows": len(table),
        "ours": (log_loss(scores, truth), backtest_seconds(path, *SEVEN[stream])),
        "rival": rival("tf-idf" if stream in TEXT_STREAMS else "lightgbm"),
        **({"vowpal": min(rival("vw"), rival("vw-tuned"))} if options.vowpal else {}),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    option = parser.add_argument
    option("folder", type=Path)
    option("streams", nargs="*", default=[*SEVEN], metavar="STREAM", help=f"default: {' '.join(SEVEN)}")
    option("--rows", type=int, help="the most rows of a stream, for all sides (default: all)")
    option("--vowpal", action="store_true", help="also the log loss of Vowpal Wabbit, at its better setting")
    option("--rivals-python", help="a Python that has the rivals (default: install one)")
    option("--json", type=Path, metavar="FILE", help="also write all figures here")
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Idle threads would count.
    python = options.rivals_python or peers.python_with(*PACKAGES)
    headings = ["Stream", "Rows", "Log loss", "Rival's", "Ratio", "CPU seconds", "Rival's", "Times as fast"]
    headings += ["Vowpal Wabbit's log loss"] * options.vowpal
    print("|", " | ".join(headings), "|\n" + "| --- " * len(headings) + "|")
    results, speeds = {}, []
    with (
        tempfile.TemporaryDirectory() as scratch,
        peers.running([python, str(peers.RUNNERS / "event_rivals.py")]) as rivals,
    ):
        for stream in options.streams:
            results[stream] = result = measure(stream, options, rivals, Path(scratch))
            (loss, seconds), (its_loss, its_seconds) = result["ours"], result["rival"]
            speeds.append(its_seconds / seconds)
            print(
                f"| {stream} | {result['rows']:,} | {loss:.4f} | {its_loss:.4f} | {loss / its_loss:.3f} "
                f"| {seconds:.2f} | {its_seconds:.2f} | {speeds[-1]:.1f} |"
                + (f" {result['vowpal'][0]:.4f} |" if options.vowpal else ""),
                flush=True,
            )
    summary = {"geometric_mean": geometric_mean(speeds), "least": min(speeds)}
    print(f"\nTimes as fast: geometric mean {summary['geometric_mean']:.1f}, least {summary['least']:.1f}")
    if options.json:
        options.json.write_text(json.dumps(summary | {"results": results}, indent=1))


if __name__ == "__main__":
    main()
