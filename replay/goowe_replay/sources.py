"""From what the user typed to a source."""

from pathlib import Path
from typing import Any

from goowe_replay.errors import SourceError
from goowe_replay.files import File
from goowe_replay.generators.planes import SEA, Hyperplane
from goowe_replay.rows import Limited, Source


def open_source(
    source: str, *, seed: int = 1, limit: int | None = None, target: str | None = None, **settings: Any
) -> Source:
    """A file, or a stream by its name."""
    if Path(source).is_file():
        file = File(source, target)
        return file if limit is None else Limited(file, limit)
    streams = {
        "sea": SEA(seed=seed),
        "hyperplane": Hyperplane(seed=seed),
        "hyperplane-fast": Hyperplane(seed=seed, change=0.1),
        "hyperplane-slow": Hyperplane(seed=seed, change=0.001),
    }
    if source.lower() not in streams:
        raise SourceError(f"{source!r} is neither a file nor a stream; `goowe streams` lists the streams.")
    stream = streams[source.lower()]
    stream.name = source.lower()
    return Limited(stream, 100_000 if limit is None else limit, endless=True)
