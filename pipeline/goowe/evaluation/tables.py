"""Results as tables of numbers: a section's scores for one measure, the printed figures, and the CSV."""

import csv
import json
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from goowe.evaluation.scores import spreadsheet_text
from goowe.evaluation.statistics import Floats
from goowe.evaluation.study import Section, Study
from goowe.evaluation.units import BYTES, SECONDS, Units, in_units

Result = dict[str, Any]
Results = Mapping[str, Result]  # By the key of the run.


class Measure(NamedTuple):
    """`sign` is 1 if higher is better and -1 if lower is.

    One with `units` is shown in those that fit, but beside a paper's figures in `printed_unit`, its scale's.
    """

    title: str
    scale: float = 100
    digits: int = 2
    sign: int = 1
    units: Units = ()
    printed_unit: str = ""

    def text(self, scaled: float, as_printed: bool) -> str:
        fitting = self.units and not as_printed
        return in_units(scaled / self.scale, self.units) if fitting else f"{scaled:.{self.digits}f}"


MEASURES = {
    "accuracy": Measure("Accuracy (%)"),
    "kappa": Measure("Kappa (%)"),
    "temporal_kappa": Measure("Temporal kappa (%)"),
    "precision": Measure("Macro precision (%)"),
    "recall": Measure("Macro recall (%)"),
    "f_measure": Measure("Macro F-measure (%)"),
    "g_mean": Measure("G-mean (%)"),
    "log_loss": Measure("Log loss", 1, 3, -1),
    "calibration_error": Measure("Calibration error (%)", sign=-1),
    "roc_auc": Measure("ROC-AUC (%)"),
    "pr_auc": Measure("PR-AUC (%)"),
    "cpu_seconds_per_row": Measure("CPU time a row", 1e5, 3, -1, SECONDS, "centiseconds per 1,000 rows"),
    "peak_bytes": Measure("Peak model size", 1e-6, 3, -1, BYTES, "MB"),
}


def scores(study: Study, section: Section, results: Results, measure: str) -> list[Floats]:
    """For each stream a table of seeds by learners, in the measure's unit, with NaN where it is undefined."""
    return [
        MEASURES[measure].scale
        * np.array(
            [[results[run.key][measure] for run in study.cell(stream, each)] for each in section.entrants],
            float,
        ).T
        for stream in section.streams
    ]


def mean_scores(study: Study, section: Section, results: Results, measure: str) -> Floats:
    """Streams by learners."""
    return np.array([table.mean(axis=0) for table in scores(study, section, results, measure)])


def remarks(study: Study, section: Section, results: Results) -> Iterator[str]:
    """What a reader must know of each file before trusting its figures."""
    for stream in section.streams:
        result = results[study.cell(stream, section.entrants[0])[0].key]
        if result["label_column"]:
            leaks = f" Likely leak: {', '.join(map(repr, result['leaks'][:5]))}." if result["leaks"] else ""
            late = (
                f" {result['late_labels']:,} labels missed the join window." if result["late_labels"] else ""
            )
            yield f"In {stream.label} the label is {result['label_column']!r}.{leaks}{late}"


@cache
def printed_table(number: str) -> dict[str, dict[str, float]]:
    """A table of the GOOWE paper, by stream and learner."""
    lines = files(__package__).joinpath("printed.tsv").read_text(encoding="utf-8").splitlines()
    (_, *learners), *rows = [line.split("\t")[1:] for line in lines if line.startswith(f"{number}\t")]
    return {stream: dict(zip(learners, map(float, values), strict=True)) for stream, *values in rows}


def printed_scores(section: Section, measure: str) -> Floats | None:
    if measure not in section.printed:
        return None
    table = printed_table(section.printed[measure])
    return np.array([[table[row.label][each.label] for each in section.entrants] for row in section.streams])


def write_csv(path: Path, study: Study, results: Results) -> None:
    figures = ["rows", *MEASURES, "majority_accuracy", "last_label_accuracy", "unscored_rows"]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(
            ["section", "stream", "label", "learner", "settings", "seed", "label_delay", *figures]
        )
        for section, stream, entrant, run in study.runs():
            names = [section.title, stream.label, entrant.label, run.learner, json.dumps(run.settings)]
            values = [results[run.key][name] for name in figures]
            writer.writerow(
                [*spreadsheet_text(pa.array(names)).to_pylist(), run.seed, run.label_delay, *values]
            )
