"""What would read the wrong memory does not compile, and the checked mode sees the rest."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numba.core.errors import TypingError

from goowe.native.checks import BREACH_STATUS
from goowe.native.simd import load, splat, store, total
from goowe.native.structs import entry, flat


@pytest.mark.parametrize(
    ("function", "dtype", "message"),
    [
        (lambda x: flat(x)[0:2][3], np.float64, "only slices"),
        (lambda x: flat(x)[: len(x)][0], np.float64, "only slices"),
        (lambda x: flat(x)[::2][1], np.float64, "only slices"),
        (lambda x: total(load(flat(x), 0)), np.float32, r"span\(float32\)"),
        (lambda x: store(flat(x), 0, splat(1.0)), np.int64, r"span\(int64\)"),
    ],
)
def test_what_a_span_cannot_do_is_a_typing_error(function, dtype, message):
    with pytest.raises(TypingError, match=message):
        entry(cache=False)(function)(np.zeros(8, dtype))


OVERRUNS = """
import os
import numpy as np
from goowe.native.simd import load, splat, store, total
from goowe.native.structs import Floats, Struct, entry, flat, linked

class Holder(Struct):
    values: Floats

@linked
def touch(holder: Holder, way: int, at: int) -> float:
    tail = holder.values[2:]
    if way == 1:
        tail[at] = 1.0
    elif way == 2:
        return total(load(tail, at))
    elif way == 3:
        store(tail, at, splat(1.0))
    return tail[at]

@entry()
def run(holder, x, way, at):
    return touch(holder, way, at) if way < 4 else flat(x)[at] if way == 4 else x[at]

holder = Holder()
holder.values = np.zeros(10)
for way, last, beyond in (0, 0, -1), (0, 7, 8), (1, 7, 8), (2, 4, 5), (3, 4, 5), (4, 9, 10):
    run(holder, holder.values, way, last)
    if not os.fork():
        run(holder, holder.values, way, beyond)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
run(holder, holder.values, 5, 10)
"""


def test_the_checked_mode_allows_the_last_item_and_stops_at_the_next(tmp_path):
    (tmp_path / "overruns.py").write_text(OVERRUNS)
    environment = os.environ | {"GOOWE_CHECKED": "1", "GOOWE_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, tmp_path / "overruns.py"], env=environment, capture_output=True, text=True
    )
    assert done.stdout.split() == [str(BREACH_STATUS)] * 6, done.stderr
    assert "Out of bounds in touch: 4 items at 5, in a span of 8." in done.stderr
    assert "IndexError" in done.stderr
