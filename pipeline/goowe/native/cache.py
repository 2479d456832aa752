"""Where compiled kernels are kept: a folder for each module, named by all the sources that it depends on.

Numba checks only a kernel's own file for changes, not the kernels, constants and structs that it imports.
"""

import hashlib
import re
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import InTreeCacheLocator

from goowe.native.checks import CHECKED
from goowe.user_cache import cache_root

_SOURCES = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (goowe[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
# More than one, as several installations may share a cache.
_VERSIONS_KEPT = 12
_UNUSED_SECONDS = 30 * 86_400


class Locator(InTreeCacheLocator):
    def __init__(self, function: Callable[..., Any], source: str) -> None:
        super().__init__(function, source)
        self._folder = str(_folder(Path(source)))

    def get_cache_path(self) -> str:
        return self._folder


@cache
def _folder(source: Path) -> Path:
    digest = hashlib.sha256(b"".join(sorted(map(_digest, _dependencies(source)))))
    module = f"{source.parent.name}.{source.stem}{'.checked' if CHECKED else ''}"
    folder = cache_root() / "kernels" / f"{module}-{digest.hexdigest()[:16]}"
    with suppress(OSError):  # Another process may be removing the same folders.
        if not folder.exists():
            folder.mkdir(parents=True)
            _remove_old_folders(folder.parent, module)
        folder.touch()
    return folder


def _dependencies(source: Path) -> set[Path]:
    found, waiting = {source}, [source]
    while waiting:
        new = _imports(waiting.pop()) - found
        found |= new
        waiting += new
    return found


@cache
def _digest(source: Path) -> bytes:
    return hashlib.sha256(source.read_bytes()).digest()


@cache
def _imports(source: Path) -> set[Path]:
    return {file for match in _IMPORT.finditer(source.read_text("utf-8")) for file in _files(*match.groups())}


def _files(module: str, names: str) -> Iterator[Path]:
    place = _SOURCES.joinpath(*module.split("."))
    if not place.is_dir():
        yield place.with_suffix(".py")
        return
    for name in ["__init__", *re.findall(r"\w+", names)]:
        yield from filter(Path.is_file, (place / f"{name}.py", place / name / "__init__.py"))


def _remove_old_folders(root: Path, module: str) -> None:
    last_used = {folder: folder.stat().st_mtime for folder in root.iterdir()}
    versions = sorted(root.glob(f"{module}-*"), key=lambda folder: last_used.get(folder, time.time()))
    unused = [folder for folder, when in last_used.items() if when < time.time() - _UNUSED_SECONDS]
    for folder in {*versions[:-_VERSIONS_KEPT], *unused}:
        shutil.rmtree(folder, ignore_errors=True)
