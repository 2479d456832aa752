"""The one way in which functions become Numba kernels."""

import logging
import time
from collections.abc import Callable
from typing import Any, cast

import numba
from numba.core import event

from goowe.native.cache import Locator
from goowe.native.checks import CHECKED

log = logging.getLogger(__name__)

_PROGRESS_SECONDS = 4.0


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


def kernel[Function: Callable[..., Any]](**options: Any) -> Callable[[Function], Function]:
    """`numba.njit` with our defaults: cached on disk, free of the GIL, and NumPy's division by zero."""

    def compile_lazily(function: Function) -> Function:
        settings: Any = numba.config
        others_locators = settings.CACHE_LOCATOR_CLASSES
        settings.CACHE_LOCATOR_CLASSES = f"{Locator.__module__}.{Locator.__name__}"
        try:
            defaults: dict[str, Any] = {"cache": True, "nogil": True, "error_model": "numpy"}
            # Without inlining, the checked mode compiles sooner.
            checks: dict[str, Any] = {"boundscheck": True, "forceinline": False} if CHECKED else {}
            return cast(Function, numba.njit(**defaults | options | checks)(function))
        finally:
            settings.CACHE_LOCATOR_CLASSES = others_locators

    return compile_lazily
