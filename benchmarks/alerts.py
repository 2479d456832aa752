"""How soon alerts name a fault, and how often they come for nothing.

    python -m benchmarks.alerts faults FOLDER      each fault on `cards` and `flights`
    python -m benchmarks.alerts unchanged FOLDER   the count on each event stream
    python -m benchmarks.alerts stationary         the count on each generator with no drift

FOLDER has the streams' Parquet files. The figures do not depend on the machine.
"""

import argparse
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from goowe.evaluation.backtest import Backtest
from goowe.evaluation.prequential import Evaluation
from goowe.learners import DEFAULT_LEARNER
from goowe.quality.alerts.alert import Alert, duration
from goowe.storage.formats import SNAPSHOT
from goowe.task.task import Task
from goowe_replay import Source, open_source
from goowe_replay.schedule import Round, schedule

TIMED = {"time_column": "time", "label_time_column": "label_time"}
STREAMS = {
    "cards": TIMED,
    "flights": TIMED,
    "hotels": TIMED | {"due_column": "due"},
    "trust": TIMED,
    "bank": {},
    "sms": {},
    "news": TIMED,
}
STATIONARY = [
    "agrawal",
    "hyperplane",
    "led-plain",
    "rbf",
    "sea-plain",
    "sine",
    "stagger",
    "tree-plain",
    "waveform",
]
STARTS = {"cards": (90_000, 123_456, 200_077), "flights": (20_000, 61_234, 170_077)}
PATIENCE = 5000  # Rows.


class Fault(NamedTuple):
    title: str
    kinds: tuple[str, ...]  # Of the alerts that name it.
    words: tuple[str, ...]  # That their message must hold.
    spoil: Callable[[Round], Round]


def _columns(change: Callable[[dict[str, pa.Array]], dict[str, pa.Array]]) -> Callable[[Round], Round]:
    def spoil(part: Round) -> Round:
        features = part.rows.features
        changed = change(dict(zip(features.schema.names, features.columns, strict=True)))
        return replace(part, rows=replace(part.rows, features=pa.record_batch(changed)))

    return spoil


def scaled(name: str, factor: float) -> Fault:
    spoil = _columns(lambda old: old | {name: pc.multiply(old[name], factor)})
    return Fault(f"`{name}` times {factor:g}", ("field_scale",), (name,), spoil)


def nulled(name: str) -> Fault:
    spoil = _columns(lambda old: old | {name: pa.nulls(len(old[name]), pa.float64())})
    return Fault(f"`{name}` null", ("field_missing",), (name,), spoil)


def renamed(name: str, new: str) -> Fault:
    spoil = _columns(lambda old: {new if key == name else key: column for key, column in old.items()})
    return Fault(f"`{name}` renamed `{new}`", ("field_missing",), (name, new), spoil)


def swapped(one: str, other: str) -> Fault:
    spoil = _columns(lambda old: old | {one: old[other], other: old[one]})
    return Fault(f"`{one}` swapped with `{other}`", ("fields_swapped",), (one, other), spoil)


def _flip(part: Round) -> Round:
    return replace(part, labels=pc.if_else(pc.equal(part.labels, "1"), "0", "1"))


FLIPPED = Fault("Labels flipped", ("labels_contradict", "class_shares"), ("flipped",), _flip)
DEAD = Fault("Labels stop", ("labels_stopped",), (), lambda part: part)
FAULTS = {
    "cards": [
        *(scaled("amount", 100), scaled("amount", 0.01), nulled("amount"), nulled("terminal_id")),
        *(
            renamed("amount", "value"),
            swapped("customer_id", "terminal_id"),
            swapped("amount", "terminal_id"),
        ),
        *(FLIPPED, DEAD),
    ],
    "flights": [
        *(scaled("distance", 1.609), scaled("distance", 1609), nulled("carrier"), nulled("sched_dep_time")),
        *(renamed("dest", "destination"), renamed("tailnum", "plane"), swapped("origin", "dest")),
        *(swapped("distance", "flight"), swapped("sched_dep_time", "sched_arr_time"), FLIPPED, DEAD),
    ],
}


def opened(folder: Path, name: str, learner: str) -> tuple[Backtest, Iterator[Round]]:
    source = open_source(folder / f"{name}.parquet", target="label", **STREAMS[name])
    return _backtest(source, learner, 0 if STREAMS[name] else 100)


def _backtest(source: Source, learner: str, delay: int) -> tuple[Backtest, Iterator[Round]]:
    return Backtest(source, learner, {}, delay, {}), schedule(source.batches(), label_delay=delay)


def raised(evaluation: Evaluation, rounds: Iterable[Round]) -> list[Alert]:
    reports = (report for step in evaluation.run(rounds) for report in step.output.metrics)
    return [Alert(**each["alert"]) for each in reports if each["alert"] and each["alert"]["state"] == "open"]


def between(rounds: Iterable[Round], start: int, stop: int) -> Iterator[Round]:
    for part in rounds:
        if not len(part.rows) or (first := int(part.row_numbers[0])) >= stop:
            return
        if first + len(part.rows) > start:
            yield part.slice(max(0, start - first), min(len(part.rows), stop - first))


def _branch(backtest: Backtest, table: dict[str, pa.RecordBatch], packed: bytes) -> Evaluation:
    """An evaluation that goes on from the backtest's snapshot, and leaves the backtest as it is."""
    task = Task.restore(SNAPSHOT.read(packed), dict(table))
    branch = Evaluation(task.model)
    branch.task, branch.rows, branch.labels_sent = task, backtest.rows, backtest.labels_sent
    return branch


def _delay(branch: Evaluation, fault: Fault, rounds: list[Round]) -> tuple[int, int] | None:
    """The rows or labels up to the alert that names the fault, to the next 50 rows; and its time."""
    start, labels = branch.rows, branch.labels_sent
    for first in range(start, start + PATIENCE, 50):
        for part in map(fault.spoil, between(rounds, first, first + 50)):
            for alert in raised(branch, [_without_labels(part, branch) if fault is DEAD else part]):
                if alert.kind in fault.kinds and all(word in alert.message for word in fault.words):
                    return branch.labels_sent - labels if fault is FLIPPED else alert.rows - start, alert.time
    return None


def _without_labels(part: Round, branch: Evaluation) -> Round:
    parts = {
        name: value[:0]
        for name, value in vars(part).items()
        if name.startswith("label") and value is not None
    }
    return replace(part, feature_steps=part.row_numbers + branch.labels_sent, **parts)


def faults(folder: Path, learner: str, names: list[str]) -> None:
    print("| Stream | Fault | Rows or labels until its alert, from three starts |\n| --- | --- | --- |")
    for name in names or STARTS:
        backtest, scheduled = opened(folder, name, learner)
        rounds, table = list(between(scheduled, 0, STARTS[name][-1] + PATIENCE)), {}
        delays: dict[str, list[str]] = {fault.title: [] for fault in FAULTS[name]}
        for start in STARTS[name]:
            backtest.finish(between(rounds, backtest.rows, start))
            snapshot = backtest.task.snapshot()
            table |= snapshot.new_segments
            packed = SNAPSHOT.write(snapshot.arrays)
            label_times = np.concatenate([part.label_times for part in between(rounds, 0, start)])
            for fault in FAULTS[name]:
                found = _delay(_branch(backtest, table, packed), fault, rounds)
                text = "missed" if found is None else f"{found[0]:,}"
                if found and fault is DEAD:
                    gap = np.diff(label_times).max()
                    text += f" ({(found[1] - label_times[-1]) / gap:.1f} gaps of {duration(gap)})"
                delays[fault.title].append(text)
        for title, texts in delays.items():
            print(f"| `{name}` | {title} | {'; '.join(texts)} |", flush=True)


def count(runs: Iterable[tuple[str, tuple[Backtest, Iterator[Round]]]], verbose: bool) -> None:
    print("| Stream | Rows | Alerts | Which |\n| --- | --- | --- | --- |")
    for name, (backtest, rounds) in runs:
        alerts = raised(backtest, rounds)
        which = "; ".join(" ".join([f"`{alert.kind}`", *alert.fields[:1]]) for alert in alerts)
        print(f"| `{name}` | {backtest.rows:,} | {len(alerts)} | {which} |", flush=True)
        for alert in alerts if verbose else ():
            print(f"    row {alert.rows:,}: {alert.message}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["faults", "unchanged", "stationary"])
    parser.add_argument("folder", type=Path, nargs="?", default=Path())
    parser.add_argument("--streams", nargs="+", default=[], help="default: all")
    parser.add_argument("--learner", default=DEFAULT_LEARNER, help="default: %(default)s")
    parser.add_argument(
        "--rows", type=int, default=10_000_000, help="of each generator; default: %(default)s"
    )
    parser.add_argument("-v", "--verbose", action="store_true", help="print each alert")
    options = parser.parse_args()
    folder, learner, names = options.folder, options.learner, options.streams
    if options.part == "faults":
        faults(folder, learner, names)
    elif options.part == "unchanged":
        count(((name, opened(folder, name, learner)) for name in names or STREAMS), options.verbose)
    else:
        sources = ((name, open_source(name, limit=options.rows)) for name in names or STATIONARY)
        count(((name, _backtest(source, learner, 0)) for name, source in sources), options.verbose)


if __name__ == "__main__":
    main()
