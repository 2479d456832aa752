"""The one way in which functions become Numba kernels, and where their compiled code is kept."""

import atexit
import hashlib
import logging
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core import event

log = logging.getLogger(__name__)

_PROGRESS_SECONDS = 4.0

Function = TypeVar("Function", bound=Callable[..., Any])


@cache
def cache_root() -> Path:
    """A folder that we can write to: the user's cache, or else one that lasts as long as the process."""
    root = Path(os.environ.get("GOOWE_CACHE_DIR") or platformdirs.user_cache_dir("goowe"))
    try:
        root.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=root).close()
    except OSError:
        root = Path(tempfile.mkdtemp(prefix="goowe-"))
        atexit.register(shutil.rmtree, root, ignore_errors=True)
    return root


@cache
def _cache_folder(package: Path) -> str:
    # Numba checks only a kernel's own file for changes, not the files of the kernels that it calls.
    digest = hashlib.sha256()
    for source in [*sorted(package.glob("*.py")), Path(__file__), Path(__file__).with_name("limits.py")]:
        digest.update(source.read_bytes())
    return str(cache_root() / "kernels" / f"{package.name}-{digest.hexdigest()[:16]}")


class _CompileProgress(event.Listener):
    """Says, every few seconds, that a long silence is the one compilation."""

    def __init__(self) -> None:
        self._count = 0
        self._last_line = float("-inf")

    def on_start(self, compilation: event.Event) -> None:
        self._count += 1
        if time.monotonic() - self._last_line >= _PROGRESS_SECONDS:
            self._last_line = time.monotonic()
            name = compilation.data["dispatcher"].py_func.__name__
            log.info("Compiling kernels for this machine, once: number %d, %s", self._count, name)

    def on_end(self, compilation: event.Event) -> None:
        pass


event.register("numba:compile", _CompileProgress())


def kernel(**options: Any) -> Callable[[Function], Function]:
    """`numba.njit` with our defaults: cached on disk, free of the GIL, and NumPy's division by zero.

    A kernel may call only kernels of its own package, as the cache is keyed by that package's sources.
    """

    def compile_lazily(function: Function) -> Function:
        settings: Any = numba.config
        others_folder = settings.CACHE_DIR
        settings.CACHE_DIR = _cache_folder(Path(function.__code__.co_filename).parent)
        try:
            defaults: dict[str, Any] = {"cache": True, "nogil": True, "error_model": "numpy"}
            return cast(Function, numba.njit(**defaults | options)(function))
        finally:
            settings.CACHE_DIR = others_folder

    return compile_lazily
