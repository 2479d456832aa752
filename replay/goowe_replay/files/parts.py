"""The files that a folder or a pattern stands for."""

import glob
import os
import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from goowe_replay.errors import SourceError

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class Part(NamedTuple):
    path: str
    # The columns that Spark and Hive keep in the names of folders, such as day=2024-01-31.
    columns: tuple[tuple[str, str | None], ...] = ()


def _by_name(path: str) -> list[str | int]:
    """part-2 comes before part-10."""
    return [int(piece) if odd % 2 else piece for odd, piece in enumerate(re.split(r"([0-9]+)", path))]


def _is_data(path: str) -> bool:
    return not os.path.basename(path).startswith(("_", "."))


def matches(pattern: str) -> list[str]:
    found = glob.glob(pattern, recursive=True) if re.search(r"[*?\[]", pattern) else []
    return [path for path in found if _is_data(path) and not ("**" in pattern and os.path.isdir(path))]


def _parts_in(top: str) -> Iterator[Part]:
    def refuse(error: OSError) -> None:
        raise SourceError(f"{error.filename}: it cannot be read: {error.strerror}.")

    for folder, inner, names in os.walk(top, onerror=refuse):
        inner[:] = filter(_is_data, inner)
        pairs = (name.split("=", 1) for name in os.path.relpath(folder, top).split(os.sep) if "=" in name)
        columns = tuple((unquote(key), None if text == _HIVE_NULL else unquote(text)) for key, text in pairs)
        yield from (Part(os.path.join(folder, name), columns) for name in filter(_is_data, names))


def find_parts(paths: list[str]) -> list[Part]:
    """In order of name, and each once. Files such as _SUCCESS and .part-0.crc are no parts."""
    found: list[Part] = []
    for given in filter(_is_data_or_folder, paths) if len(paths) > 1 else paths:
        for path in [given] if os.path.exists(given) else matches(given) or [given]:
            found += _parts_in(path) if os.path.isdir(path) else [Part(path)]
    if not found:
        raise SourceError(f"{paths[0]}: the directory holds no files of data.")
    return sorted(dict.fromkeys(found), key=lambda part: _by_name(part.path))


def _is_data_or_folder(path: str) -> bool:
    return _is_data(path) or path in (".", "..")
