"""Every speed that we aim at, beside the peers, in one run.

    python -m benchmarks FOLDER_OF_ARFF_FILES FOLDER_OF_EVENT_STREAMS

Each part runs in a process of its own and prints its details. The last table sets the medians beside their
targets, and the exit code is 1 if one is missed. It takes over an hour, and needs a JDK and Maven.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.pipeline import medians_of, ratios_of


class Line(NamedTuple):
    what: str
    measured: float
    least: float | None = None
    most: float | None = None

    @property
    def holds(self) -> bool:
        return self.measured >= self.least if self.most is None else self.measured <= self.most

    def __str__(self) -> str:
        target = f"At least {self.least:g}" if self.most is None else f"At most {self.most:g}"
        return f"| {self.what} | {self.measured:.3g} | {target} | {'Yes' if self.holds else 'No'} |"


def lines(learners: Any, one_row: Any, rivals: Any, pipeline: Any, files: Any, start: Any) -> Iterator[Line]:
    yield Line("The backtest of event streams over LightGBM or TF-IDF", rivals["geometric_mean"], least=8)
    yield Line("The same, on its worst stream", rivals["least"], least=2)
    goowe, plus = (learners["summaries"][name] for name in ("goowe", "plus"))
    yield Line("`goowe` over the faster of MOA's AUE2 and OAUE", goowe["geometric_mean"], least=35)
    yield Line("The same, on its worst stream", goowe["least"], least=8)
    yield Line("`goowe-plus` over the fastest ARF of MOA, River and SAMLB", plus["geometric_mean"], least=12)
    yield Line("`goowe-plus` one dict at a time, over River's ARF", one_row["geometric_mean"], least=4)

    worker, plus_worker, replay, over_streams, over_vowpal, latency = (
        ratios for _, ratios in ratios_of(medians_of(pipeline))
    )
    rate = "rows a second"
    yield Line("A `goowe` worker over Kafka Streams with AUE2", worker[rate], least=8)
    yield Line("A `goowe-plus` worker over Kafka or Quix Streams with ARF", plus_worker[rate], least=10)
    yield Line("The same on `flights` as JSON, over Kafka Streams with ARF", over_streams[rate], least=15)
    yield Line("The same, over a plain loop with Vowpal Wabbit", over_vowpal[rate], least=2)
    for name in ("median", "99th percentile"):
        yield Line(f"Latency as a share of Kafka Streams' best, {name}", latency[f"{name} ms"], most=0.5)
    yield Line("`goowe replay` over the worker", replay[rate], least=1)

    for each in files:
        name = f"1 GB of {each['format'].upper()}, `{each['learner']}`"
        yield Line(f"{name}: reading, as a share of the learner's time", each["reading_adds"], most=0.25)
        yield Line(f"{name}: peak memory over that of a tenth", each["memory_grows"], most=1.25)
    yield Line("Seconds of `goowe --help`", start["--help"], most=0.3)
    yield Line("Seconds of `goowe evaluate` on 1,000 rows", start["evaluate"], most=2)
    if "first" in start:
        ratio = start["first"] / start["other's first"]
        yield Line("The first `goowe evaluate`, as a share of the other installation's", ratio, most=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder")
    parser.add_argument("events", type=Path)
    parser.add_argument(
        "--first", metavar="OTHER_GOOWE", help="a goowe command to compare the first run with"
    )
    parser.add_argument("--repeats", default="3", help="default: %(default)s")
    parser.add_argument("-o", "--output", type=Path, default=Path("build/benchmarks"), help="for all figures")
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    parts = {
        "start": ["--first", options.first] if options.first else [],
        "pipeline": ["--events", options.events / "flights.parquet"],
        "rivals": [options.events],
        "files": [],
        "one_row": [options.folder],
        "learners": [options.folder, "--compare", "goowe", "plus"],
    }
    figures = {}
    for part, words in parts.items():
        file = options.output / f"{part}.json"
        common = ["--json", file, *([] if part == "rivals" else ["--repeats", options.repeats])]
        subprocess.run([sys.executable, "-m", f"benchmarks.{part}", *words, *common], check=True)
        figures[part] = json.loads(file.read_text())
    table = list(lines(**figures))
    print("| What | Measured | Target | Holds |", "| --- " * 4 + "|", *table, sep="\n")
    sys.exit(not all(line.holds for line in table))


if __name__ == "__main__":
    main()
