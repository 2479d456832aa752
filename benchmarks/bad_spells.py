"""What each kind of bad spell costs, from JSON bytes through the worker's own task, with no broker.

    python -m benchmarks.bad_spells

It prints the accuracy over the 2,000 rows that start 4,000 rows after each spell, beside that of a run
without it, and fails if that is over a point lower or a sound row has no prediction.
"""

import argparse
import random
import sys
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import orjson

from goowe.model.model import Model
from goowe.records.decode import Decoder
from goowe.records.options import RecordOptions
from goowe.records.raw import RawRecords
from goowe.task.inputs import MergedBatch, Output, SideRecords
from goowe.task.settings import TaskSettings
from goowe.task.task import Task

NOW, MINUTE, YEAR = 1_700_000_000_000, 60_000, 31_557_600_000
START, AFTER, SCORED, DELAY = 3000, 4000, 2000, 100  # In rows, which come one a minute.
LEARNERS = ("goowe", "goowe-plus")


class Record(NamedTuple):
    is_label: bool
    key: bytes
    value: bytes
    time: int


def row(key: str, minute: int, fields: dict[str, Any], shift: int = 0) -> Record:
    return Record(False, key.encode(), orjson.dumps(fields), NOW + minute * MINUTE + shift)


def label(key: str, minute: int, name: str, shift: int = 0) -> Record:
    return Record(True, key.encode(), orjson.dumps({"label": name}), NOW + minute * MINUTE + shift)


def payment(chance: random.Random) -> tuple[dict[str, Any], str]:
    amount, shop = round(chance.uniform(0, 100), 2), chance.randrange(12)
    fields = {
        "amount": amount,
        "shop": f"shop-{shop}",
        "zip": 10115 + chance.randrange(9),
        "x": chance.random(),
        "card_id": f"card-{chance.randrange(400)}",
    }
    return fields, "fraud" if amount > 85 or (shop < 2 and amount > 30) else "fine"


def pairs(count: int, minute: int, change: Callable[[int], dict[str, Any]], shift: int = 0) -> list[Record]:
    """Payments with some fields changed, each with its label."""
    chance, records = random.Random(2), []
    for i in range(count):
        fields, name = payment(chance)
        records += [
            row(f"odd-{i}", minute, fields | change(i), shift),
            label(f"odd-{i}", minute, name, shift),
        ]
    return records


def rows_only(count: int, shift: int) -> list[Record]:
    return pairs(count, START, lambda _: {}, shift)[::2]


def back_fill() -> list[Record]:
    records = pairs(2000, START, lambda _: {})
    records = [each._replace(time=each.time - YEAR + i // 2 * 60 * MINUTE) for i, each in enumerate(records)]
    return records[::2] + records[1::2]


def new_labels(count: int) -> list[Record]:
    records = pairs(count, START, lambda _: {})
    return [
        label(each.key.decode(), START, f"id-{i}") if each.is_label else each
        for i, each in enumerate(records)
    ]


def corrections() -> list[Record]:
    """Each row is first called a fraud, and then what it is."""
    records = pairs(300, START, lambda _: {})
    return records[::2] + [label(each.key.decode(), START, "fraud") for each in records[::2]] + records[1::2]


class Spell(NamedTuple):
    records: Callable[[], list[Record]] = list
    at: int = START  # The sound row before which they come.
    default_label: str = ""
    silence: int = 0  # For so many rows no label comes.
    backlog: bool = False


SPELLS = {
    "The first amount is text": Spell(lambda: pairs(1, 0, lambda _: {"amount": "unknown"}), 0),
    "Postcodes with letters": Spell(lambda: pairs(300, START, lambda _: {"zip": "SW1A"})),
    "An array of 2,045 items first": Spell(lambda: pairs(1, 0, lambda _: {"list": [1] * 2045}), 0),
    "An array of 2,045 items later": Spell(lambda: pairs(1, START, lambda _: {"list": [1] * 2045})),
    "A map keyed by ids": Spell(lambda: pairs(1000, START, lambda i: {"seen": {f"id-{i}": 1}})),
    "1,000 one-off values first": Spell(lambda: pairs(1000, 0, lambda i: {"shop": f"once-{i}"}), 0),
    "300 labels of no row first": Spell(lambda: [label(f"no-{i}", 0, f"junk-{i}") for i in range(300)], 0),
    "100 new labels on real rows": Spell(lambda: new_labels(100)),
    "1,000 new labels on real rows": Spell(lambda: new_labels(1000)),
    "Unreadable records": Spell(lambda: [Record(i % 2 == 0, b"k", b"{", NOW) for i in range(500)]),
    "A record of 2.4 MB": Spell(lambda: pairs(1, START, lambda _: {"note": "a b " * 600_000})),
    "300 corrected labels, default label": Spell(corrections, default_label="fine"),
    "A key of 1 MB": Spell(lambda: [row("k" * 2**20, START, {"amount": 1})]),
    "3 rows a year ahead": Spell(lambda: rows_only(3, YEAR)),
    "3 rows a year ahead, default label": Spell(lambda: rows_only(3, YEAR), default_label="fine"),
    "1,000 rows a year ahead": Spell(lambda: rows_only(1000, YEAR)),
    "1,000 rows a year ahead, default label": Spell(lambda: rows_only(1000, YEAR), default_label="fine"),
    "A back-fill, its labels afterwards": Spell(back_fill),
    "The label feed stalls, default label": Spell(default_label="fine", silence=3000, backlog=True),
    "The label feed loses 3,000 rows' labels, default label": Spell(default_label="fine", silence=3000),
}


def steps(task: Task, records: Iterator[Record]) -> Iterator[tuple[MergedBatch, Output]]:
    decoder = Decoder(RecordOptions(), None)
    while part := list(islice(records, task.step_size)):
        raws = []
        for is_label in (False, True):
            own = [record for record in part if record.is_label == is_label]
            keys, values = [each.key for each in own], [each.value for each in own]
            times = np.array([each.time for each in own], np.int64)
            raws.append(RawRecords(keys, values, [()] * len(own), np.arange(len(own)), times))
        order = np.array([record.is_label for record in part])
        readers = decoder.features, decoder.labels
        features, labels = (
            SideRecords(read(raw), raw.offsets, raw) for read, raw in zip(readers, raws, strict=True)
        )
        batch = MergedBatch(features, labels, order)
        yield batch, task.step(batch)


def run(learner: str, spell: Spell, scored_from: int) -> tuple[float, int]:
    """The accuracy in %, and the count of sound rows with no prediction."""
    chance, truth, timed = random.Random(1), {}, []
    for i in range(scored_from + SCORED):
        fields, name = payment(chance)
        truth[b"row-%d" % i] = name
        timed.append((i, row(f"row-{i}", i, fields)))
        silent = START <= i + DELAY < START + spell.silence
        if name != spell.default_label and (spell.backlog or not silent):
            sent = START + spell.silence if silent else i + DELAY
            timed.append((sent, label(f"row-{i}", sent, name)))
    timed = [(spell.at, record) for record in spell.records()] + timed
    task, said = Task(Model(learner), TaskSettings(default_label=spell.default_label), {}), {}
    for batch, output in steps(task, (record for _, record in sorted(timed, key=lambda pair: pair[0]))):
        for classes, part in output.parts():
            names, keys = [*classes, None], batch.features.raw.keys
            said |= {
                keys[place]: names[code] for place, code in zip(part.places, part.predicted, strict=True)
            }
    hits = sum(said.get(key) == name for key, name in list(truth.items())[scored_from:])
    return 100 * hits / SCORED, len(truth.keys() - said.keys())


@cache
def without_spell(learner: str, default_label: str, scored_from: int) -> float:
    return run(learner, Spell(default_label=default_label), scored_from)[0]


def measure(learner: str, spell: Spell) -> tuple[float, float, int]:
    """The accuracy without the spell and with it, and the missing predictions."""
    scored_from = spell.at + spell.silence + AFTER
    return without_spell(learner, spell.default_label, scored_from), *run(learner, spell, scored_from)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--learners", nargs="+", default=LEARNERS)
    options, holds = parser.parse_args(), True
    print("| Spell | Learner | Accuracy without | With | Missing predictions |\n" + "| --- " * 5 + "|")
    for learner in options.learners:
        for name, spell in SPELLS.items():
            without, accuracy, missing = measure(learner, spell)
            holds &= accuracy >= without - 1 and not missing
            print(f"| {name} | `{learner}` | {without:.2f} | {accuracy:.2f} | {missing} |", flush=True)
    sys.exit(not holds)


if __name__ == "__main__":
    main()
