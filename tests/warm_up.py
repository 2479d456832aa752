"""Compile what most tests need, once and on two cores. Else each test process would compile it for itself."""

import compileall
import gc
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

from goowe.sandbox.artifacts import kafka_classpath


def learners():
    from goowe.cli.compiling import compile_learner
    from goowe.learners import DEFAULT_LEARNER, LEARNERS

    for name in dict.fromkeys([DEFAULT_LEARNER, *LEARNERS]):
        compile_learner(name, {})


def worker():
    from goowe.model.model import Model
    from goowe.worker.warmup import warm_up_worker

    warm_up_worker(Model("majority"), outputs=mock.Mock())


def raw_events():
    from goowe.learners import DEFAULT_LEARNER
    from goowe.model.model import Model
    from goowe.task.warmup import warm_up_decisions

    warm_up_decisions(Model(DEFAULT_LEARNER), explains=True)


if __name__ == "__main__":
    # The tests start hundreds of processes, and where Python writes no bytecode each would compile it anew.
    for source in "pipeline", "replay":
        compileall.compile_dir(Path(__file__).parents[1] / source, quiet=1)
    with ProcessPoolExecutor(2, initializer=gc.disable) as pool:
        jobs = [pool.submit(job) for job in (learners, worker, raw_events)]
        kafka_classpath()  # The download, meanwhile.
        for job in jobs:
            job.result()
