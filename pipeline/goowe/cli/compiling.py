"""On a new machine, a second process compiles the learner and the measures while this one compiles the join.

Numba compiles under one lock, so a thread would not do.
"""

import gc
import json
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from goowe.learners import LEARNERS, create_learner
from goowe.native.cache import Locator
from goowe.user_cache import cache_root

# Its folder in the cache is named by all that it imports, so an upgrade leaves the marks behind.
_TASK = Path(__file__).parents[1] / "task" / "warmup.py"


def compile_side_by_side(learner: str, settings: Mapping[str, Any]) -> None:
    """Whatever the second process fails to do, this one does when it needs it, and then reports why."""
    mark = Path(Locator(compile_side_by_side, str(_TASK)).get_cache_path(), learner)
    if learner not in LEARNERS or mark.exists():
        return
    command = [sys.executable, "-P", "-m", __name__, learner, json.dumps(settings)]
    environment = os.environ | {"GOOWE_CACHE_DIR": str(cache_root())}
    with subprocess.Popen(
        command, env=environment, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as other:
        gc.disable()  # Compiling makes many objects, and little garbage.
        try:
            from goowe.task.warmup import warm_up

            warm_up("majority", {})
            if other.wait() == 0:
                mark.touch()
        finally:
            gc.enable()
            other.kill()


def compile_learner(name: str, settings: Mapping[str, Any]) -> None:
    from goowe.learners.base import Steps

    learner, first = create_learner(name, settings), np.zeros(1, np.int32)
    learner.widen(np.zeros(1, np.bool_), 1)
    learner.run(Steps(np.zeros((1, 1)), np.zeros(1, np.int64), first, first))


if __name__ == "__main__":
    from goowe.model.model import Model
    from goowe.task.warmup import warm_up_around_join

    gc.disable()
    compile_learner(sys.argv[1], json.loads(sys.argv[2]))
    warm_up_around_join(Model(sys.argv[1], json.loads(sys.argv[2])))
