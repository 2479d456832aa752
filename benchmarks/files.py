"""What reading a large file adds to `goowe evaluate`, in time and in memory.

    python -m benchmarks.files

The same rows are evaluated from a file and from memory, where reading costs nothing. Each run has a process
of its own, so that its peak memory can be told. A tenth of the file shows whether that peak is flat.
"""

import argparse
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import NamedTuple

from rich.console import Console
from rich.table import Table

from goowe_replay import open_source
from goowe_replay.schedule import schedule
from goowe_replay.writers import write

SAMPLE_ROWS = 10_000


class Run(NamedTuple):
    seconds: float
    learner_seconds: float
    peak_megabytes: float


def evaluate(file: Path, learner: str, from_memory: bool) -> Run:
    from goowe.evaluation.prequential import Evaluation
    from goowe.task.model import Model

    Evaluation(Model(learner, {})).finish(schedule(open_source(file, limit=SAMPLE_ROWS).batches()))
    evaluation = Evaluation(Model(learner, {}))
    loaded = list(open_source(file).batches()) if from_memory else None
    started = time.perf_counter()
    evaluation.finish(schedule(loaded or open_source(file).batches()))
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Run(seconds, evaluation.learner_seconds, peak / (1e6 if sys.platform == "darwin" else 1e3))


def in_a_new_process(file: Path, learner: str, from_memory: bool = False) -> Run:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(evaluate, file, learner, from_memory).result()


def generated(stream: str, rows: int, file: Path) -> Path:
    with file.open("wb") as out:
        write(open_source(stream, limit=rows), out, file.suffix[1:])
    return file


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--stream", default="hyperplane-fast")
    parser.add_argument("--learner", default="goowe")
    parser.add_argument("--formats", nargs="+", default=["csv", "arff"])
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()

    table = Table(
        "Format",
        "Rows",
        "From the file",
        "From memory",
        "Learner alone",
        "Reading adds",
        "Peak",
        "At a tenth",
    )
    for ending in options.formats:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, f"rows.{ending}")
            row_bytes = generated(options.stream, SAMPLE_ROWS, file).stat().st_size / SAMPLE_ROWS
            in_a_new_process(file, options.learner)  # Compiling takes memory too, so it is done apart.
            rows = round(options.megabytes * 1e6 / row_bytes)
            small = in_a_new_process(generated(options.stream, rows // 10, file), options.learner)
            generated(options.stream, rows, file)
            pairs = [
                [in_a_new_process(file, options.learner, from_memory) for from_memory in (False, True)]
                for _ in range(options.repeats)
            ]
        read, loaded = (Run(*map(median, zip(*runs, strict=True))) for runs in zip(*pairs, strict=True))
        table.add_row(
            ending,
            f"{rows:,}",
            *(f"{seconds:.1f} s" for seconds in (read.seconds, loaded.seconds, loaded.learner_seconds)),
            f"{(read.seconds - loaded.seconds) / loaded.learner_seconds:.0%} of the learner",
            *(f"{run.peak_megabytes:.0f} MB" for run in (read, small)),
        )
    Console(width=130).print(table)


if __name__ == "__main__":
    main()
