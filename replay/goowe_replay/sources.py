"""From what the user typed to a source."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Any

from goowe_replay.errors import SourceError
from goowe_replay.files.parts import matches
from goowe_replay.files.settings import FileSettings
from goowe_replay.files.source import STANDARD_INPUT, File
from goowe_replay.recipes.moa import GENERATORS, RECIPES, open_moa_stream
from goowe_replay.recipes.named import DEFAULT_ROWS, STREAMS
from goowe_replay.recipes.papers import FROM_FILES
from goowe_replay.recipes.words import split_words
from goowe_replay.rows import Limited, ReadAhead, Source

_Path = str | os.PathLike[str]


def is_file(text: str) -> bool:
    # A folder that happens to be called `sea` does not hide the stream.
    if os.path.exists(text):
        return not (os.path.isdir(text) and text.lower() in STREAMS)
    return text == STANDARD_INPUT or bool(matches(text))


@dataclass(frozen=True)
class _Opener:
    seed: int
    limit: int | None
    settings: FileSettings
    files: list[File] = field(default_factory=list)

    def file(self, path: str, **settings: Any) -> Source:
        self.files.append(
            File([os.path.expanduser(path)], replace(self.settings, rereadable=True, **settings))
        )
        return self.files[-1]

    def stream(self, text: str) -> Source:
        if is_file(text):
            return self.file(text)
        if named := STREAMS.get(text.strip().lower()):
            return named.recipe(self.seed, max(self.limit or 0, named.rows))
        if text.startswith("(") and len(words := split_words(text)) == 1:
            return self.stream(words[0])
        name, options = [*text.split(maxsplit=1), "", ""][:2]
        for known, (_, _, open_from_files) in FROM_FILES.items():
            if name.lower() == known.lower():
                return open_from_files(split_words(options), self)
        if source := open_moa_stream(name, options, self):
            return source
        if name.lower() in STREAMS:
            raise SourceError(f"{name} takes no options; `goowe streams` lists the MOA generators that do.")
        known_names = {known.lower(): known for known in [*STREAMS, *GENERATORS, *RECIPES, *FROM_FILES]}
        close = get_close_matches(name.lower().removeprefix("generators."), known_names, n=1, cutoff=0.75)
        hint = f"did you mean {known_names[close[0]]}?" if close else "`goowe streams` lists the streams."
        raise SourceError(f"There is no file or stream called {text[:200]!r}; {hint}")


def open_source(
    source: _Path | Sequence[_Path], *, seed: int = 1, limit: int | None = None, **settings: Any
) -> Source:
    """Open files, standard input (`-`), a named stream, or one of MOA's option strings.

    Several files, or those of a folder or a pattern, are read as one, in order of name.

    `limit` cuts any source short, and also extends a generated stream past its usual length. The other
    keywords are the fields of `FileSettings`.
    """
    paths = [os.fspath(path) for path in ([source] if isinstance(source, str | os.PathLike) else source)]
    text = paths[0]
    if seed < 0 or (limit is not None and limit < 1):
        raise SourceError("The seed must be 0 or more, and the limit 1 or more.")
    if len(paths) > 1 or is_file(text):
        file = File(paths, FileSettings(**settings), limit)
        # A thread that waits on a pipe could not be stopped.
        return file if file.once else ReadAhead(file)
    opener = _Opener(seed, limit, FileSettings(**settings))
    stream = opener.stream(text)
    named = STREAMS.get(text.strip().lower())
    stream.name = named.name if named else " ".join(text.split())
    if not opener.files and (unused := opener.settings.about_columns()):
        raise SourceError(f"{unused} applies to files, and {stream.name} is generated.")
    if limit is None and stream.endless:
        limit = named.rows if named else _usual_length(stream)
    return ReadAhead(stream if limit is None else Limited(stream, limit))


def _usual_length(stream: Source) -> int:
    """Long enough for the last concept to last as long as the one before it."""
    before_last, last = (0, 0, *stream.drifts)[-2:]
    return max(DEFAULT_ROWS, 2 * last - before_last)
