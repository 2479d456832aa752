"""MOA's streams, by the names and option letters that MOA gives them."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Protocol

from goowe_replay.errors import SourceError
from goowe_replay.generators.agrawal import Agrawal
from goowe_replay.generators.base import Generator, option
from goowe_replay.generators.rbf import RandomRBF
from goowe_replay.generators.rules import SEA, STAGGER, Hyperplane, Sine
from goowe_replay.generators.signals import LED, Waveform
from goowe_replay.generators.tree import RandomTree
from goowe_replay.recipes.drift import Change, Switch, alike
from goowe_replay.recipes.filters import Imbalanced, Noisy
from goowe_replay.recipes.words import read_options, split_words
from goowe_replay.rows import Source

_DEFAULT_STREAM = "RandomTreeGenerator"
_MAX_ROW = 10**15


class Opener(Protocol):
    """Opens the streams that a recipe names."""

    @property
    def seed(self) -> int: ...

    def stream(self, text: str) -> Source: ...

    def file(self, path: str, **settings: Any) -> Source: ...


class Recipe(ABC):
    @abstractmethod
    def open(self, opener: Opener) -> Source: ...


@dataclass
class ConceptDrift(Recipe):
    """The sigmoid join of two streams; a width of 1 is abrupt."""

    stream: str = option("s", _DEFAULT_STREAM)
    drift_stream: str = option("d", _DEFAULT_STREAM)
    position: int = option("p", 0, 0, _MAX_ROW)
    width: int = option("w", 1000, 0, _MAX_ROW)
    angle: float = option("a", 0.0, 0, 90)
    random_seed: int = option("r", 1)

    side_by_side = False

    def changes(self, width: float) -> list[Change]:
        return [Change(self.position, 1, width)]

    def open(self, opener: Opener) -> Source:
        streams = alike(
            opener.stream(self.stream), opener.stream(self.drift_stream), side_by_side=self.side_by_side
        )
        width = 1 / max(math.tan(math.radians(self.angle)), 1 / _MAX_ROW) if self.angle else self.width
        return Switch(streams, self.changes(width), [opener.seed, self.random_seed])


class ConceptDriftReal(ConceptDrift):
    """The same, with the two streams' columns side by side."""

    side_by_side = True


@dataclass
class RecurrentConceptDrift(ConceptDrift):
    """The second stream comes and goes several times."""

    rows_away: int = option("x", 100, 1, _MAX_ROW // 10**5)
    rows_back: int = option("y", 200, 1, _MAX_ROW // 10**5)
    repeats: int = option("z", 4, 1, 10**5)

    def changes(self, width: float) -> list[Change]:
        starts = (
            self.position + repeat * (self.rows_away + self.rows_back) for repeat in range(self.repeats)
        )
        return [
            change
            for row in starts
            for change in (Change(row, 1, width), Change(row + self.rows_away, 0, width))
        ]


@dataclass
class Imbalance(Recipe):
    """A stream thinned until its classes have the given shares."""

    stream: str = option("s", _DEFAULT_STREAM)
    class_shares: str = option("c", "0.9;0.1")
    random_seed: int = option("i", 1)

    def open(self, opener: Opener) -> Source:
        try:
            shares = [float(share) for share in self.class_shares.rstrip(";").split(";")]
        except ValueError:
            shares = []
        if not math.isclose(sum(shares), 1, abs_tol=0.011) or min(shares) < 0:
            raise SourceError(
                f"ImbalancedStream -c takes shares that sum to 1, such as 0.9;0.1, not {self.class_shares!r}."
            )
        return Imbalanced(opener.stream(self.stream), shares, [opener.seed, self.random_seed])


@dataclass
class _Noise:
    feature_noise: float = option("a", 0.1, 0, 1)
    label_noise: float = option("c", 0.1, 0, 1)
    random_seed: int = option("r", 1)


@dataclass
class Filtered(Recipe):
    """A stream with noise: -f (AddNoiseFilter -a FEATURE_NOISE -c LABEL_NOISE -r SEED)."""

    stream: str = option("s", _DEFAULT_STREAM)
    filter: str = option("f", "AddNoiseFilter")

    def open(self, opener: Opener) -> Source:
        name, *words = split_words(self.filter) or [""]
        if class_name(name) != "addnoisefilter":
            raise SourceError(f"FilteredStream knows no filter {name!r}, only AddNoiseFilter.")
        noise = _Noise(**read_options(name, _Noise, words))
        return Noisy(
            opener.stream(self.stream),
            noise.feature_noise,
            noise.label_noise,
            [opener.seed, noise.random_seed],
        )


@dataclass
class ArffFile(Recipe):
    """A file in any format that we read."""

    file: str = option("f", "")
    class_index: int = option("c", -1, -1, 10**6)

    def open(self, opener: Opener) -> Source:
        if not self.file:
            raise SourceError("ArffFileStream needs a file: -f FILE.")
        return opener.file(self.file, **({} if self.class_index == -1 else {"target": str(self.class_index)}))


GENERATORS: dict[str, type[Generator]] = {
    "AgrawalGenerator": Agrawal,
    "HyperplaneGenerator": Hyperplane,
    "LEDGenerator": LED,
    "LEDGeneratorDrift": LED,
    "RandomRBFGenerator": RandomRBF,
    "RandomRBFGeneratorDrift": RandomRBF,
    "RandomTreeGenerator": RandomTree,
    "SEAGenerator": SEA,
    "SineGenerator": Sine,
    "STAGGERGenerator": STAGGER,
    "WaveformGenerator": Waveform,
    "WaveformGeneratorDrift": Waveform,
}
RECIPES: dict[str, type[Recipe]] = {
    "ConceptDriftStream": ConceptDrift,
    "ConceptDriftRealStream": ConceptDriftReal,
    "RecurrentConceptDriftStream": RecurrentConceptDrift,
    "ImbalancedStream": Imbalance,
    "FilteredStream": Filtered,
    "ArffFileStream": ArffFile,
}
OTHER_DEFAULTS = {"LEDGeneratorDrift": {"drifting_attributes": 1}}
BALANCE_FLAG = "-b"

_NAMES = {name.lower(): name for name in [*GENERATORS, *RECIPES]}


def class_name(word: str) -> str:
    """A Java class's name without its package, in lower case."""
    return word.rpartition(".")[2].lower()


def open_moa_stream(word: str, option_string: str, opener: Opener) -> Source | None:
    """The stream that MOA calls `word`, with these options; None if we know no such stream."""
    name = _NAMES.get(class_name(word))
    if name is None:
        return None
    words = split_words(option_string)
    if name in RECIPES:
        return RECIPES[name](**read_options(name, RECIPES[name], words)).open(opener)
    options = read_options(name, GENERATORS[name], [word for word in words if word != BALANCE_FLAG])
    generator = GENERATORS[name](seed=opener.seed, **OTHER_DEFAULTS.get(name, {}) | options)
    return (
        Imbalanced(generator, None, [opener.seed, generator.instance_seed])
        if BALANCE_FLAG in words
        else generator
    )
