"""What reading a large file adds to `goowe evaluate`, in time and in memory.

    python -m benchmarks.files

The same rows are evaluated from a file and from memory, where reading costs nothing. Each run has a process
of its own, so that its peak memory can be told. A tenth of the file shows whether that peak is flat.
"""

import argparse
import json
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from rich.console import Console
from rich.table import Table

from goowe.cli.options import usable_cores
from goowe_replay import open_source
from goowe_replay.schedule import schedule
from goowe_replay.writers import write

SAMPLE_ROWS = 10_000


class Run(NamedTuple):
    seconds: float
    learner_seconds: float
    peak_megabytes: float


def evaluate(file: Path, learner: str, rows: int, from_memory: bool) -> Run:
    from goowe.evaluation.backtest import TimedModel
    from goowe.evaluation.prequential import Evaluation
    from goowe.model.model import Model

    Evaluation(Model(learner, {})).finish(schedule(open_source(file, limit=SAMPLE_ROWS).batches()))
    model = TimedModel(learner, {})
    evaluation = Evaluation(model)
    model.learner.cores = usable_cores()
    loaded = list(open_source(file, limit=rows).batches()) if from_memory else None
    started = time.perf_counter()
    evaluation.finish(schedule(loaded or open_source(file, limit=rows).batches()))
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Run(seconds, model.seconds, peak / (1e6 if sys.platform == "darwin" else 1e3))


def in_a_new_process(file: Path, learner: str, rows: int, from_memory: bool = False) -> Run:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(evaluate, file, learner, rows, from_memory).result()


def generated(stream: str, rows: int, file: Path) -> Path:
    with file.open("wb") as out:
        write(open_source(stream, limit=rows), out, file.suffix[1:])
    return file


def measure(file: Path, rows: int, learner: str, repeats: int) -> dict[str, Any]:
    in_a_new_process(file, learner, SAMPLE_ROWS)  # Compiling takes memory too, so it is done apart.
    small = in_a_new_process(file, learner, rows // 10)
    pairs = [[in_a_new_process(file, learner, rows, held) for held in (False, True)] for _ in range(repeats)]
    read, loaded = (Run(*map(median, zip(*runs, strict=True))) for runs in zip(*pairs, strict=True))
    return {
        "format": file.suffix[1:],
        "learner": learner,
        "rows": rows,
        "file_seconds": read.seconds,
        "memory_seconds": loaded.seconds,
        "learner_seconds": loaded.learner_seconds,
        "reading_adds": (read.seconds - loaded.seconds) / loaded.learner_seconds,
        "peak_megabytes": read.peak_megabytes,
        "memory_grows": read.peak_megabytes / small.peak_megabytes,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--stream", default="hyperplane-fast")
    parser.add_argument("--learners", nargs="+", default=["goowe-plus", "goowe"])
    parser.add_argument("--formats", nargs="+", default=["csv", "arff"])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    options = parser.parse_args()

    results = []
    for ending in options.formats:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, f"rows.{ending}")
            row_bytes = generated(options.stream, SAMPLE_ROWS, file).stat().st_size / SAMPLE_ROWS
            rows = round(options.megabytes * 1e6 / row_bytes)
            generated(options.stream, rows, file)
            results += [measure(file, rows, learner, options.repeats) for learner in options.learners]
    table = Table(*(name.replace("_", " ") for name in results[0]))
    for result in results:
        table.add_row(*(f"{fact:.2f}" if isinstance(fact, float) else str(fact) for fact in result.values()))
    Console(width=150).print(table)
    if options.json:
        options.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
