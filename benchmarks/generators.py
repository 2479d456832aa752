"""Check that each generator is statistically like MOA's, and time it.

    python -m benchmarks.generators

Both sides get the same option string with several seeds. Our rows go to an ARFF file, and MOA measures that
file and its own generator alike: the classes' shares, each feature's range, mean and deviation, and the
test-then-train accuracy of its Hoeffding tree. Needs a JDK and Maven. Exits with 1 if any stream differs.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.table import Table
from scipy import stats

from benchmarks import peers
from goowe_replay import open_source
from goowe_replay.writers import write

_SEA = "generators.SEAGenerator -i {seed}"
_FLIP = "-s (generators.SineGenerator -i {seed}) -d (generators.SineGenerator -f 2 -i {seed}1)"
STREAMS = {
    **{f"SEA {f}": f"{_SEA} -f {f}" for f in range(1, 5)},
    "SEA, balanced": f"{_SEA} -b -p 0",
    **{f"Sine {f}": f"generators.SineGenerator -i {{seed}} -f {f}" for f in range(1, 5)},
    **{f"STAGGER {f}": f"generators.STAGGERGenerator -i {{seed}} -f {f}" for f in range(1, 4)},
    **{f"Agrawal {f}": f"generators.AgrawalGenerator -i {{seed}} -f {f}" for f in range(1, 11)},
    "Hyperplane": "generators.HyperplaneGenerator -i {seed}",
    "Hyperplane, slow": "generators.HyperplaneGenerator -i {seed} -k 10 -t 0.001",
    "Hyperplane, fast": "generators.HyperplaneGenerator -i {seed} -k 10 -t 0.1",
    "LED": "generators.LEDGenerator -i {seed}",
    "LED, drifted": "generators.LEDGeneratorDrift -i {seed} -d 5 -n 20",
    "Waveform": "generators.WaveformGenerator -i {seed}",
    "Waveform, noise": "generators.WaveformGenerator -i {seed} -n",
    "RBF": "generators.RandomRBFGenerator -i {seed} -r {seed} -c 4",
    "RBF, slow": "generators.RandomRBFGeneratorDrift -i {seed} -r {seed} -c 4 -s 0.0001",
    "RBF, fast": "generators.RandomRBFGeneratorDrift -i {seed} -r {seed} -c 4 -s 0.001",
    "Random tree": "generators.RandomTreeGenerator -i {seed} -r {seed} -c 4",
    "Gradual drift": f"ConceptDriftStream {_FLIP} -p 5000 -w 3000 -r {{seed}}",
    "Recurring drift": f"RecurrentConceptDriftStream {_FLIP} -p 2000 -w 50 -x 1000 -y 2000 -z 3 -r {{seed}}",
    "Imbalance": f"ImbalancedStream -s ({_SEA}) -c 0.9;0.1 -i {{seed}}",
    "Noise": f"FilteredStream -s ({_SEA} -p 0) -f (AddNoiseFilter -a 0.2 -c 0.1 -r {{seed}})",
}
# Two means differ if a t-test says so at this level, with Bonferroni's correction for the number of features,
# beyond a slack. Shares and accuracy are fractions, and a feature is measured in its range.
LEVEL = 0.001
SLACK = 0.005
TIMED_ROWS = 2_000_000


def measures(runs: list[dict[str, Any]], rows: int) -> dict[str, np.ndarray]:
    """Each measure as an array of seeds by classes, or of seeds by features."""
    taken = {name: np.array([run[name] for run in runs], float) for name in runs[0]}
    mean = taken["sum"] / rows
    return {
        "accuracy": taken["right"][:, None] / rows,
        "classes": taken["classes"] / rows,
        "imbalance": taken["classes"].max(axis=1, keepdims=True) / rows,
        "low": taken["low"],
        "high": taken["high"],
        "mean": mean,
        "deviation": np.sqrt(taken["squares"] / rows - mean**2),
    }


def differences(ours: dict[str, np.ndarray], theirs: dict[str, np.ndarray]) -> list[str]:
    """The measures on which the two sides differ by more than their seeds explain."""
    ranges = (theirs["high"] - theirs["low"]).mean(axis=0)
    differing = []
    for name, own in ours.items():
        other = theirs[name]
        unit = ranges if name in ("low", "high", "mean", "deviation") else 1
        error = np.sqrt((own.var(axis=0, ddof=1) + other.var(axis=0, ddof=1)) / len(own))
        errors = stats.t.isf(LEVEL / 2 / own.shape[1], 2 * len(own) - 2)
        if (abs(own.mean(axis=0) - other.mean(axis=0)) > errors * error + SLACK * unit).any():
            differing.append(name)
    return differing


def rows_per_second(stream: str) -> float:
    started = time.perf_counter()
    rows = sum(map(len, open_source(stream, limit=TIMED_ROWS).batches()))
    return rows / (time.perf_counter() - started)


def percent(values: np.ndarray) -> str:
    return f"{100 * values.mean():.1f} ± {100 * values.std(ddof=1):.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--only", default="", help="only the streams whose name holds this")
    options = parser.parse_args()

    table = Table(
        "Stream", "Tree, ours", "Tree, MOA", "Top class, ours", "Top class, MOA", "Differs in", "Rows/s"
    )
    failed = False
    command = peers.java_command(peers.RUNNERS / "StreamStatistics.java", peers.MOA)
    with peers.running(command) as moa, tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "ours.arff")
        for name, template in STREAMS.items():
            if options.only.lower() not in name.lower():
                continue
            own_runs, their_runs = [], []
            for seed in range(1, options.seeds + 1):
                stream = template.format(seed=seed)
                with file.open("wb") as out:
                    write(open_source(stream, limit=options.rows), out, "arff")
                own_runs.append(moa.ask(f"ArffFileStream -f ({file})", options.rows))
                their_runs.append(moa.ask(stream, options.rows))
            sides = measures(own_runs, options.rows), measures(their_runs, options.rows)
            differing = differences(*sides)
            failed |= bool(differing)
            figures = [percent(side[measure]) for measure in ("accuracy", "imbalance") for side in sides]
            table.add_row(
                name, *figures, ", ".join(differing) or "nothing", f"{rows_per_second(stream):,.0f}"
            )
    Console(width=140).print(table)
    sys.exit(failed)


if __name__ == "__main__":
    main()
