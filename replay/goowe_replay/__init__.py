"""Streams to replay: files and generators, as Arrow batches.

>>> source = open_source("sea", limit=1000)
>>> sum(len(rows) for rows in source.batches())
1000
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from goowe_replay.errors import SourceError

if TYPE_CHECKING:
    from goowe_replay.rows import Rows, Source
    from goowe_replay.sources import open_source

__all__ = ["Rows", "Source", "SourceError", "open_source"]

_MODULES = {"Rows": "rows", "Source": "rows", "open_source": "sources"}


def __getattr__(name: str) -> Any:
    # Arrow and NumPy load on first use, so that catching SourceError costs nothing.
    if name not in _MODULES:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
