"""How soon drift events come, and how often they come for nothing.

    python -m benchmarks.drift

First on errors drawn with known rates, then on a learner's errors over streams with known drifts.
"""

import argparse
from collections.abc import Sequence

import numpy as np

from goowe.evaluation.prequential import Evaluation
from goowe.learners.adwin import find_shifts, new_detectors
from goowe.model.model import Model
from goowe_replay import open_source
from goowe_replay.schedule import schedule

RISES = [(0.01, 0.05), (0.10, 0.15), (0.10, 0.20), (0.10, 0.50), (0.30, 0.40)]
STREAMS = ["sea", "led", "rbf-abrupt", "tree", "sea-plain", "led-plain", "rbf"]
# A rise that is reported later than this after a drift is not put down to it.
PATIENCE = 5000


def shifts(rates: np.ndarray, seed: int) -> list[tuple[int, float, float, int]]:
    errors = np.random.default_rng(seed).random(len(rates)) < rates
    return find_shifts(new_detectors(1)[0], errors.astype(float))


def score(rises: Sequence[int], drifts: Sequence[int]) -> tuple[list[int], int]:
    """The delay of each drift that was found, and the number of rises that followed no drift."""
    after = [[rise - drift for rise in rises if 0 < rise - drift <= PATIENCE] for drift in drifts]
    return [delays[0] for delays in after if delays], len(rises) - sum(map(len, after))


def spread(delays: list[int]) -> str:
    return " | ".join(f"{np.percentile(delays, share):,.0f}" if delays else "" for share in (50, 90))


def on_drawn_errors() -> None:
    print("| Error | Found | Median delay | 90th percentile |\n| --- | --- | --- | --- |")
    for before, after in RISES:
        rates, delays = np.repeat([before, after], [10_000, PATIENCE]), []
        for seed in range(100):
            delays += score([at + 1 for at, old, new, _ in shifts(rates, seed) if new > old], [10_000])[0]
        print(f"| {before:.0%} to {after:.0%} | {len(delays)} of 100 | {spread(delays)} |")
    print("\n| Steady error | Events in 10 million labels |\n| --- | --- |")
    for rate in 0.002, 0.01, 0.1, 0.3:
        print(f"| {rate:.1%} | {sum(len(shifts(np.full(1_000_000, rate), seed)) for seed in range(10))} |")


def on_streams(learner: str, seeds: int) -> None:
    print(
        "\n| Stream | Found | Median delay | 90th percentile | Other rises | Falls |" + "\n|" + " --- |" * 6
    )
    for name in STREAMS:
        delays, drifts, others, falls = [], 0, 0, 0
        for seed in range(1, seeds + 1):
            source = open_source(name, seed=seed)
            steps = Evaluation(Model(learner)).run(schedule(source.batches()))
            events = [report for step in steps for report in step.output.metrics if report["drift"]]
            rises = [event["learned"] for event in events if event["drift"]["direction"] == "rose"]
            found, unexplained = score(rises, source.drifts)
            delays += found
            drifts += len(source.drifts)
            others += unexplained
            falls += len(events) - len(rises)
        print(f"| `{name}` | {len(delays)} of {drifts} | {spread(delays)} | {others} | {falls} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--learner", default="goowe-plus")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    on_drawn_errors()
    on_streams(options.learner, options.seeds)
