"""Where the first tier of goowe-plus spends its time, by member and stage, on one core.

    python -m benchmarks.members FOLDER_OF_ARFF_FILES

The ensemble calls its members through a table of addresses. Here each entry leads through a stopwatch, which
reads the processor's cycle counter. The shares are the means over the streams.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from benchmarks.learners import Stream, read_stream
from goowe.learners.base import PREDICT, Steps
from goowe.learners.plus.ensemble import LEARN, SCORE, STATE
from goowe.learners.plus.learner import GoowePlus
from goowe.learners.plus.members.base import Row
from goowe.learners.plus.steps import take_steps
from goowe.native.structs import Floats, Struct, address_of, call, entry, linked


class Stopwatch(Struct):
    member: int  # Addresses, like the next two.
    score: int
    learn: int
    scoring: int  # Cycles, like the next.
    learning: int


@intrinsic
def _cycles(typing_context: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(64), [])
        return builder.call(builder.module.declare_intrinsic("llvm.readcyclecounter", fnty=kind), [])

    return types.int64(), generate


cycles: Any = _cycles


@entry()
def now() -> int:
    return cycles()


@linked
def _score(watch: Stopwatch, row: Row, columns: Floats) -> None:
    started = cycles()
    call(watch.score, watch.member, row, columns)
    watch.scoring += cycles() - started


@linked
def _learn(watch: Stopwatch, row: Row, label: int) -> None:
    started = cycles()
    call(watch.learn, watch.member, row, label)
    watch.learning += cycles() - started


def shares_of(stream: Stream) -> dict[str, tuple[float, float]]:
    """For each member, its shares of all the time in scoring and in learning."""
    learner, rows = GoowePlus(history_mb=0), np.arange(len(stream.y))
    learner.widen(stream.nominal, classes := int(stream.y.max()) + 1)
    state, labels = learner.state, np.column_stack([np.full_like(stream.y, PREDICT), stream.y]).ravel()
    watches = {name: Stopwatch() for name in state.members}
    for watch, entries in zip(watches.values(), state.calls, strict=True):
        watch.member, watch.score, watch.learn = entries[[STATE, SCORE, LEARN]].tolist()
        entries[[STATE, SCORE, LEARN]] = list(map(address_of, (watch, _score, _learn)))
    steps, answers = (
        Steps(stream.x, rows, rows.repeat(2).astype(np.int32), labels),
        np.empty((len(rows), classes)),
    )
    take_steps(state, *steps, 0, 0, 0, answers)  # Loads the kernel.
    started = now()
    learner.run(steps, 0)
    spent = now() - started
    return {name: (watch.scoring / spent, watch.learning / spent) for name, watch in watches.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=100_000, help="the most rows of a stream (%(default)s)")
    options = parser.parse_args()
    runs = [shares_of(read_stream(path, options.rows)) for path in sorted(options.folder.glob("*.arff"))]
    means = np.mean([list(run.values()) for run in runs], axis=0)
    print("| Part | Scoring | Learning | Both |\n| --- | --- | --- | --- |")
    for name, (scoring, learning) in zip(runs[0], means, strict=True):
        print(f"| `{name}` | {scoring:.0%} | {learning:.0%} | {scoring + learning:.0%} |")
    print(f"| Scaling, the weights and the calibration | | | {1 - means.sum():.0%} |")


if __name__ == "__main__":
    main()
