"""goowe-plus on event streams, through `goowe evaluate --scores`, beside the rivals' figures.

python -m benchmarks.events FOLDER [STREAM ...]

FOLDER has the streams' Parquet files and anchors.tsv. The held-out streams are made here.
"""

import csv
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq
from numpy.typing import NDArray

from benchmarks.events_made import MADE

TIMED = ("--time-column", "time", "--label-time-column", "label_time")
LATE = ("--label-delay", "100")
SEVEN = {
    "cards": (*TIMED, "--join-window", "8d"),
    "flights": (*TIMED, "--join-window", "2d"),
    "hotels": (*TIMED, "--due-column", "due", "--join-window", "1000d"),
    "trust": (*TIMED, "--join-window", "2d"),
    "bank": LATE,
    "sms": LATE,
    "news": (*TIMED, "--join-window", "1d"),
}
VARIANTS = {
    "hotels-without-due": (*TIMED, "--drop", "due", "--join-window", "1000d"),
    "cards-frauds-only": (*TIMED, "--default-label", "0", "--join-window", "169h"),
}


class Scores(NamedTuple):
    """Over the rows from 30% of the file on."""

    log_loss: float
    constant: float
    average_precision: float | None  # Of the rarer of two classes.


def average_precision(truth: NDArray[np.bool_], scores: NDArray[np.float64]) -> float:
    order = np.argsort(-scores, kind="stable")
    ends = np.searchsorted(-scores[order], -scores[order], "right")  # Equal scores share a threshold.
    return float((np.cumsum(truth[order])[ends - 1] / ends)[truth[order]].mean())


def backtest(path: Path, options: tuple[str, ...], scratch: Path) -> Scores:
    command = ["evaluate", path, "--target", "label", *options, "--scores", scratch / "s.parquet", "--json"]
    subprocess.run([sys.executable, "-m", "goowe", *command], check=True, stdout=subprocess.PIPE)
    table, labels = pq.read_table(scratch / "s.parquet"), pq.read_table(path, columns=["label"])["label"]
    first = int(0.3 * len(table))
    classes, truth, counts = np.unique(labels.to_numpy()[first:], return_inverse=True, return_counts=True)
    shares = np.column_stack([table[f"p_{name}"].fill_null(0).to_numpy()[first:] for name in classes])
    log_loss = -np.log(np.maximum(shares[np.arange(len(truth)), truth], 1e-5)).mean()
    rare = counts.argmin()
    precision = average_precision(truth == rare, shares[:, rare]) if len(classes) == 2 else None
    constant = -np.log(counts[truth] / len(truth)).mean()
    return Scores(log_loss, constant, precision)


def main(folder: Path, wanted: list[str]) -> None:
    with (folder / "anchors.tsv").open(encoding="utf-8") as file:
        best = {row["stream"]: float(row["best-rival"]) for row in csv.DictReader(file, delimiter="\t")}
    print("| Stream | Log loss | Best rival | Ratio | Constant | Average precision |")
    print("| --- " * 6 + "|")
    ratios = {}
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for stream in wanted or [*SEVEN, *VARIANTS, *MADE]:
            if stream in MADE:
                table, path = MADE[stream](), scratch / f"{stream}.parquet"
                pq.write_table(table, path)
                options = (*TIMED, "--join-window", "1000d") if "time" in table.column_names else LATE
            else:
                path, options = folder / f"{stream.split('-')[0]}.parquet", (SEVEN | VARIANTS)[stream]
            ours, rival = backtest(path, options, scratch), " |"
            if stream in best:
                ratios[stream] = ours.log_loss / best[stream]
                rival = f"{best[stream]:.4f} | {ratios[stream]:.3f}"
            precision = "" if ours.average_precision is None else f"{ours.average_precision:.3f}"
            print(
                f"| {stream} | {ours.log_loss:.4f} | {rival} | {ours.constant:.4f} | {precision} |",
                flush=True,
            )
    if SEVEN.keys() <= ratios.keys():
        print(f"\nGeometric mean of the ratios: {np.exp(np.log([ratios[s] for s in SEVEN]).mean()):.3f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
