"""What a command does without, to start sooner."""

import gc
import os
import sys
from traceback import walk_stack

_NUMBA_PROBES = ("_ensure_critical_deps", "_check_blas")


class _ProbeRefuser:
    """PyArrow imports pandas, and Numba SciPy, just to see whether they are installed. They are told no."""

    def find_spec(self, name: str, *_: object) -> None:
        if name not in ("pandas", "scipy", "scipy.linalg"):
            return
        frames = [frame for frame, _ in walk_stack(sys._getframe(1))]
        if name == "pandas":
            # PyArrow's probe is compiled and has no frame, so it seems to come from whoever called PyArrow.
            packages = (frame.f_globals.get("__name__", "").partition(".")[0] for frame in frames)
            importer = next(each for each in packages if "importlib" not in each)
            is_probe = importer in ("goowe", "goowe_replay", "pyarrow")
        else:
            is_probe = any(frame.f_code.co_name in _NUMBA_PROBES for frame in frames)
        if is_probe:
            raise ModuleNotFoundError(name, name=name)


def start_lean() -> None:
    sys.meta_path.insert(0, _ProbeRefuser())
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Our matrices are tiny, and idle threads spin.
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, 1000)  # Else all that has been imported is scanned again and again.
