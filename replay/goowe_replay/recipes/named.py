"""The streams that go by a name."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from goowe_replay.generators.agrawal import Agrawal
from goowe_replay.generators.base import Generator
from goowe_replay.generators.payments import Payments
from goowe_replay.generators.rbf import RandomRBF
from goowe_replay.generators.rules import SEA, STAGGER, Hyperplane, Sine
from goowe_replay.generators.signals import LED, Waveform
from goowe_replay.generators.tree import RandomTree
from goowe_replay.recipes.drift import Change, Switch
from goowe_replay.rows import Source

DEFAULT_ROWS = 100_000
_MILLION = 1_000_000
# However long a stream is asked to be, its concept stays after this many changes.
_MAX_CHANGES = 100_000

# Makes an endless stream from the seed and the number of rows that will be read.
Recipe = Callable[[int, int], Source]


@dataclass(frozen=True)
class NamedStream:
    name: str
    rows: int
    description: str
    recipe: Recipe


def _steady(generator: Generator) -> Recipe:
    return lambda seed, rows: replace(generator, seed=seed)


def _abrupt(concept: Callable[[int], Generator], every: int) -> Recipe:
    """The concepts 0, 1, 2 and so on, each with rows of its own."""

    def recipe(seed: int, rows: int) -> Source:
        turns = range(min((rows - 1) // every, _MAX_CHANGES) + 1)
        streams = [replace(concept(turn), seed=seed, instance_seed=turn + 1) for turn in turns]
        return Switch(streams, [Change(turn * every, turn) for turn in turns[1:]], [seed])

    return recipe


def _sea(turn: int) -> Generator:
    return SEA(function=turn % 4 + 1)


def _led(turn: int) -> Generator:
    return LED(drifting_attributes=2 * (turn % 4) + 1)


def _tree(classes: int, turn: int) -> Generator:
    return RandomTree(class_count=classes, model_seed=turn % 4 + 1)


def _rbf(classes: int, turn: int = 0, speed: float = 0, blip_percent: float = 0) -> Generator:
    return RandomRBF(
        attributes=20, class_count=classes, model_seed=turn + 1, speed=speed, blip_percent=blip_percent
    )


def _hyperplane(change: float) -> Recipe:
    return _steady(Hyperplane(drifting_attributes=10, change=change))


def _led_mixed(seed: int, rows: int) -> Source:
    streams = [replace(_led(turn), seed=seed, instance_seed=turn + 1) for turn in range(4)]
    return Switch(
        streams, [Change(250_000, 1, 50_000), Change(500_000, 2), Change(750_000, 3, 50_000)], [seed]
    )


def _gradual_rbf(classes: int, pace: str, distance: float) -> NamedStream:
    # The paper gives a speed as the distance that a centroid moves in 500 rows.
    recipe = _steady(_rbf(classes, speed=distance / 500, blip_percent=0.1))
    description = f"RBF, {classes} classes; centroids move {distance} in 500 rows; blips"
    return NamedStream(f"RBF-G-{classes}-{pace}", _MILLION, description, recipe)


def _abrupt_rbf(classes: int, pace: str, drifts: int) -> NamedStream:
    recipe = _abrupt(partial(_rbf, classes), _MILLION // (drifts + 1) + 1)
    return NamedStream(
        f"RBF-A-{classes}-{pace}", _MILLION, f"RBF, {classes} classes; {drifts} abrupt drifts", recipe
    )


def _short(name: str, description: str, recipe: Recipe) -> NamedStream:
    return NamedStream(name, DEFAULT_ROWS, description, recipe)


GROUPS = {
    "Raw events": [
        _short(
            "payments",
            "Cards, terminals and text; 1.7% frauds, charged back within 3 days",
            lambda seed, rows: Payments(seed),
        ),
    ],
    "Drifting streams": [
        _short("sea", "SEA; a new threshold every 25,000 rows; 10% noise", _abrupt(_sea, 25_000)),
        _short("hyperplane-fast", "Hyperplane; weights move 0.1 a row; 5% noise", _hyperplane(0.1)),
        _short("hyperplane-slow", "Hyperplane; weights move 0.001 a row; 5% noise", _hyperplane(0.001)),
        _short("led", "LED; segments move every 25,000 rows; 10% noise", _abrupt(_led, 25_000)),
        _short(
            "rbf-abrupt",
            "RBF, 10 classes; new centroids every 20,000 rows",
            _abrupt(partial(_rbf, 10), 20_000),
        ),
        _short("rbf-fast", "RBF, 10 classes; centroids move 0.001 a row", _steady(_rbf(10, speed=0.001))),
        _short("rbf-slow", "RBF, 4 classes; centroids move 0.0001 a row", _steady(_rbf(4, speed=0.0001))),
        _short(
            "tree", "Four random trees in turns of 6,250 rows, 6 classes", _abrupt(partial(_tree, 6), 6_250)
        ),
    ],
    "Table III of the GOOWE paper": [
        _gradual_rbf(4, "S", 0.0001),
        _gradual_rbf(4, "F", 0.01),
        _gradual_rbf(10, "S", 0.0001),
        _gradual_rbf(10, "F", 0.01),
        _abrupt_rbf(4, "S", 10),
        _abrupt_rbf(4, "F", 100),
        _abrupt_rbf(10, "S", 10),
        _abrupt_rbf(10, "F", 100),
        NamedStream("SEA-S", _MILLION, "SEA; 3 abrupt drifts; 10% noise", _abrupt(_sea, 250_000)),
        NamedStream("SEA-F", 2 * _MILLION, "SEA; 9 abrupt drifts; 10% noise", _abrupt(_sea, 200_000)),
        NamedStream("HYP-S", _MILLION, "Hyperplane; weights move 0.001 a row; 5% noise", _hyperplane(0.001)),
        NamedStream("HYP-F", _MILLION, "Hyperplane; weights move 0.1 a row; 5% noise", _hyperplane(0.1)),
        NamedStream(
            "TREE-S", _MILLION, "Four random trees, 4 classes; 4 drifts", _abrupt(partial(_tree, 4), 200_000)
        ),
        NamedStream(
            "TREE-F", 100_000, "Four random trees, 6 classes; 15 drifts", _abrupt(partial(_tree, 6), 6_250)
        ),
        NamedStream(
            "LED-M", _MILLION, "LED; a gradual, an abrupt and a gradual drift; 10% noise", _led_mixed
        ),
        NamedStream("LED-ND", 10 * _MILLION, "LED; no drift; 20% noise", _steady(LED(noise_percent=20))),
    ],
    "Plain generators, with MOA's defaults and no drift": [
        _short("agrawal", "Loan applicants; 6 numeric and 3 nominal features", _steady(Agrawal())),
        _short("hyperplane", "The side of a plane in 10 dimensions; 5% noise", _steady(Hyperplane())),
        _short("led-plain", "A seven-segment digit among 24 bits; 10% noise", _steady(LED())),
        _short("rbf", "Points around 50 centroids in 10 dimensions", _steady(RandomRBF())),
        _short("sea-plain", "A threshold on the sum of two features; 10% noise", _steady(SEA())),
        _short("sine", "Above or under a sine curve", _steady(Sine())),
        _short("stagger", "A rule on size, colour and shape", _steady(STAGGER())),
        _short("tree-plain", "A random tree over 5 nominal and 5 numeric features", _steady(RandomTree())),
        _short("waveform", "Mixtures of three waves at 21 points", _steady(Waveform())),
    ],
}

STREAMS = {stream.name.lower(): stream for group in GROUPS.values() for stream in group}
