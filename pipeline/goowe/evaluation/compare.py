"""Runs a study on several processes, and writes its report."""

import multiprocessing
import multiprocessing.connection
import os
import signal
import threading
from collections import defaultdict
from collections.abc import Callable, Generator
from concurrent.futures import FIRST_COMPLETED, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from goowe.errors import GooweError
from goowe.evaluation import report, tables
from goowe.evaluation.runs import Store, carry_out, open_stream
from goowe.evaluation.study import Run, Study
from goowe.evaluation.tables import Result
from goowe.learners import create_learner
from goowe.task.warmup import warm_up

# Learners that go through a stream together, all in memory at once.
_LARGEST_GROUP = 12

Group = list[Run]
Finished = Generator[tuple[Group, list[Result]]]


class Standing(NamedTuple):
    runs_done: int
    runs: int
    rows: int  # Gone through since this call began, by all learners together.


def compare(
    study: Study, folder: Path, jobs: int = 1, show: Callable[[Standing], None] = lambda _: None
) -> dict[str, Result]:
    """Do the runs whose results are not yet in the folder, and write report.html and results.csv there."""
    runs, store = {run.key: run for *_, run in study.runs()}, Store(folder / "runs")
    for run in runs.values():
        create_learner(run.learner, run.settings)
    try:
        results = {key: result for key, run in runs.items() if (result := store.load(run))}
        groups = _groups([run for key, run in runs.items() if key not in results], jobs)
        (folder / "runs").mkdir(parents=True, exist_ok=True)

        def advance(rows: int) -> None:
            show(Standing(len(results), len(runs), rows))

        advance(0)
        processes = min(jobs, len(groups))
        with closing(
            _in_processes(groups, processes, advance) if processes > 1 else _here(groups, advance)
        ) as done:
            for group, outcomes in done:
                for run, result in zip(group, outcomes, strict=True):
                    store.save(run, result)
                    results[run.key] = result
        tables.write_csv(folder / "results.csv", study, results)
        (folder / "report.html").write_text(report.render(study, results), encoding="utf-8")
    except OSError as error:
        raise GooweError(f"Cannot use {error.filename or folder}: {error.strerror}.") from error
    return results


def _groups(runs: list[Run], jobs: int) -> list[Group]:
    """The runs by stream, split further where that keeps every process busy."""
    by_stream = defaultdict(list)
    for run in runs:
        by_stream[repr((run.source, run.options, run.seed))].append(run)
    groups = []
    for sharing in by_stream.values():
        open_stream(sharing[0])  # A mistake in the last stream must not wait for hours to show.
        parts = max(-(-len(sharing) // _LARGEST_GROUP), min(len(sharing), -(-jobs // len(by_stream))))
        groups += [sharing[first::parts] for first in range(parts)]
    return groups


def _here(groups: list[Group], advance: Callable[[int], None]) -> Finished:
    rows = 0

    def count(more: int) -> None:
        nonlocal rows
        rows += more
        advance(rows)

    for group in groups:
        yield group, carry_out(group, count)


def _in_processes(groups: list[Group], processes: int, advance: Callable[[int], None]) -> Finished:
    # Compiled here once, and not in every process at the same time.
    for learner in {run.learner for group in groups for run in group}:
        warm_up(learner, {})
    context = multiprocessing.get_context("spawn")
    rows, (leash, holder) = context.Value("q"), context.Pipe(duplex=False)
    with ProcessPoolExecutor(processes, context, _start_process, (rows, leash)) as pool:
        try:
            waiting = {pool.submit(carry_out, group, _count_rows): group for group in groups}
            while waiting:
                for future in wait(waiting, 0.2, FIRST_COMPLETED).done:
                    yield waiting.pop(future), future.result()
                advance(rows.get_obj().value)
        except BrokenProcessPool as error:
            raise GooweError(
                "A process died, perhaps for want of memory. Run again with fewer --jobs."
            ) from error
        except BaseException:
            holder.close()
            raise


_rows: Any = None


def _start_process(rows: Any, leash: Any) -> None:
    """The process ends at once when the far end of the leash is closed, also by its parent's death."""
    global _rows
    _rows = rows
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def follow() -> None:
        multiprocessing.connection.wait([leash])
        os._exit(1)

    threading.Thread(target=follow, daemon=True).start()


def _count_rows(more: int) -> None:
    with _rows.get_lock():
        _rows.value += more
