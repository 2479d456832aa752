"""Alerts and reasons, through the commands that users run.

    python -m benchmarks.decisions budget cards.parquet [OPTION of evaluate ...]
    python -m benchmarks.decisions causes [--days 60] [--seed 1]
    python -m benchmarks.decisions cost [--days 100] [--repeats 3] [--broker ADDRESS]

`budget` counts each day's alerts at 100/day, and the frauds among them against those among each day's 100
highest scores. `causes` tells how often a true alert's first reason is the cause that `payments` gave the
fraud. `cost` times a worker on a backlog of `payments` with 1% of the rows as alerts, explained and not.
"""

import argparse
import subprocess
import sys
import tempfile
import uuid
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from goowe.kafka.reading import Reader
from goowe.kafka.settings import Cluster
from goowe.sandbox.broker import LocalBroker
from goowe_replay.generators.payments import CAUSES, PAYMENTS_A_DAY, Payments

BUDGET, SETTLING_DAYS = 100, 14


def goowe(*words: object) -> None:
    subprocess.run([sys.executable, "-m", "goowe", *map(str, words)], check=True, stdout=sys.stderr)


def scores(*words: object) -> pa.Table:
    with tempfile.TemporaryDirectory() as folder:
        goowe("evaluate", *words, "--alert-class", 1, "--scores", path := Path(folder, "scores.parquet"))
        return parquet.read_table(path)


def budget(path: str, options: list[str]) -> None:
    columns = "--target", "label", "--time-column", "time", "--label-time-column", "label_time"
    table, rows = (
        scores(path, *columns, "--alert-budget", f"{BUDGET}/day", *options),
        parquet.read_table(path),
    )
    rows = rows[: len(table)]
    dates = rows["time"].cast(pa.timestamp("ms")).to_numpy().astype("datetime64[D]")
    days, fraud = (dates - dates[0]).astype(int), rows["label"].to_numpy().astype(int) == 1
    alerts, score = table["alert"].to_numpy(), table["p_1"].to_numpy()
    counts, best = np.bincount(days, alerts)[SETTLING_DAYS:].astype(int), 0
    for day in range(SETTLING_DAYS, days[-1] + 1):
        best += fraud[days == day][np.argsort(-score[days == day])[:BUDGET]].sum()
    caught = (fraud & alerts & (days >= SETTLING_DAYS)).sum()
    print(
        f"From the third week on: {counts.min()} to {counts.max()} alerts a day, {counts.mean():.1f} a mean"
    )
    print(f"Frauds caught: {caught:,}, against {best:,} with hindsight ({caught / best:.1%})")


def causes(days: int, seed: int, options: list[str]) -> None:
    rows, batches, known = days * PAYMENTS_A_DAY, Payments(seed).with_causes(), list[int]()
    decisions = "--alert-budget", "40/day", "--explain", "alerts"
    table = scores("payments", "--seed", seed, "--limit", rows, *decisions, *options)
    while len(known) < rows:
        known += next(batches).causes.tolist()
    firsts = Counter(
        (CAUSES[known[row["row"]]], row["reasons"][0]["field"] if row["reasons"] else "nothing")
        for row in table.filter(table["alert"]).to_pylist()
        if known[row["row"]]
    )
    for cause in CAUSES[1:]:
        print(f"{cause}: {dict(Counter({field: n for (own, field), n in firsts.items() if own == cause}))}")
    right = sum(firsts[cause, cause] for cause in CAUSES)
    print(f"The cause is the first reason for {right / firsts.total():.1%} of {firsts.total():,} true alerts")


def cost(days: int, repeats: int, broker: str | None) -> None:
    with ExitStack() as stack:
        broker, name = broker or stack.enter_context(LocalBroker()).address, f"cost-{uuid.uuid4().hex[:8]}"
        goowe("replay", "payments", "--limit", days * PAYMENTS_A_DAY, "--broker", broker, "--name", name)
        rates: dict[str, list[float]] = {"none": [], "alerts": []}
        for repeat in range(repeats):
            for explain, own in rates.items():
                own.append(_rate(Cluster(broker, f"{name}-{explain}-{repeat}"), name, explain))
    plain, explained = map(median, rates.values())
    print(f"Rows a second: {plain:,.0f}, and {explained:,.0f} with 1% of them explained")
    print(f"Explaining costs {1 - explained / plain:.1%} of the rate")


def _rate(cluster: Cluster, inputs: str, explain: str) -> float:
    """By when the predictions were written, after the first tenth."""
    goowe(
        *("worker", "--broker", cluster.broker, "--name", cluster.name, "--until-caught-up"),
        *("--features-topic", f"{inputs}.features", "--labels-topic", f"{inputs}.labels"),
        *("--join-window", "4d"),
        *("--alert-class", 1, "--alert-budget", "1%", "--explain", explain),
    )
    with Reader(cluster, [cluster.topic("predictions")]) as reader:
        times = np.array([record.timestamp()[1] for records in reader.to_end() for record in records])
    # A step's predictions are written together, so the count starts where a step ends.
    start = max(np.flatnonzero(np.diff(times[: len(times) // 10]) > 20), default=0)
    return float(1000 * (len(times) - 1 - start) / (times[-1] - times[start]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["budget", "causes", "cost"])
    parser.add_argument("file", nargs="?")
    parser.add_argument("--days", type=int)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--broker")
    given, options = parser.parse_known_args()
    if given.part == "budget":
        budget(given.file, options)
    elif given.part == "causes":
        causes(given.days or 60, given.seed, options)
    else:
        cost(given.days or 100, given.repeats, given.broker)


if __name__ == "__main__":
    main()
