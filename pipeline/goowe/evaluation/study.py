"""What a comparison is made of: sections of learners by streams, and the runs that fill their cells."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

from goowe_replay.schedule import LabelDelay

Settings = Mapping[str, Any]


@dataclass(frozen=True)
class Entrant:
    label: str
    learner: str
    settings: Settings = field(default_factory=dict)


@dataclass(frozen=True)
class Stream:
    """`options` are keywords of `open_source`, and every learner gets `settings` on this stream."""

    label: str
    source: str
    options: Settings = field(default_factory=dict)
    settings: Settings = field(default_factory=dict)
    seeds: tuple[int, ...] = (1,)


@dataclass(frozen=True)
class Section:
    """`printed` names, for a measure, the paper's table that goes beside ours."""

    title: str
    about: str
    entrants: tuple[Entrant, ...]
    streams: tuple[Stream, ...]
    measures: tuple[str, ...]
    printed: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Run:
    """One learner on one stream. The seed is the stream's, and the learner's unless its settings have one."""

    learner: str
    settings: Settings
    source: str
    options: Settings
    seed: int
    label_delay: int | LabelDelay
    join: Settings

    @cached_property
    def key(self) -> str:
        return hashlib.sha256(json.dumps(asdict(self), sort_keys=True).encode()).hexdigest()[:24]


@dataclass(frozen=True)
class Study:
    title: str
    about: str
    sections: tuple[Section, ...]
    label_delay: int | LabelDelay = 0
    join: Settings = field(default_factory=dict)  # Those of the task's settings that were given.

    def cell(self, stream: Stream, entrant: Entrant) -> list[Run]:
        settings = {**entrant.settings, **stream.settings}
        return [
            Run(entrant.learner, settings, stream.source, stream.options, seed, self.label_delay, self.join)
            for seed in stream.seeds
        ]

    def runs(self) -> Iterator[tuple[Section, Stream, Entrant, Run]]:
        for section in self.sections:
            for stream in section.streams:
                for entrant in section.entrants:
                    for run in self.cell(stream, entrant):
                        yield section, stream, entrant, run
