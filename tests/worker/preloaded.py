"""What the fork server of `forking.py` loads once, so that its children need not."""

import gc
import os
import sys
from unittest import mock

import goowe.worker.main  # noqa: F401
from goowe.__main__ import run
from goowe.model.model import Model
from goowe.task.warmup import warm_up_decisions
from goowe.worker.warmup import warm_up_worker

for learner in "goowe", "goowe-plus":
    warm_up_worker(Model(learner), outputs=mock.Mock())
warm_up_decisions(Model("goowe-plus"), explains=True)
gc.freeze()  # Else each child scans all this, and so copies its pages.


def run_command(words, environment, output, errors):
    os.setsid()
    os.environ.clear()
    os.environ.update(environment)
    for number, path in enumerate([os.devnull, output, errors]):
        os.dup2(os.open(path, os.O_RDWR | os.O_APPEND), number)
    sys.argv = ["goowe", *words]
    run()
