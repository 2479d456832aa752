"""Stream learners: arrays in, arrays out, no I/O. Each is imported only when it is asked for."""

import inspect
from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

from goowe.errors import GooweError

if TYPE_CHECKING:
    from goowe.learners.base import Learner

DEFAULT_LEARNER = "goowe-plus"

LEARNERS = {
    "goowe": "goowe:Goowe",
    "goowe-plus": "plus.learner:GoowePlus",
    "ensds": "rivals.chunk_ensembles:Ensds",
    "learn-nse": "rivals.chunk_ensembles:LearnNse",
    "awe": "rivals.chunk_ensembles:Awe",
    "aue2": "rivals.chunk_ensembles:Aue2",
    "oaue": "rivals.online_ensembles:Oaue",
    "dwm": "rivals.online_ensembles:Dwm",
    "oza-bag": "rivals.online_ensembles:OzaBag",
    "oza-boost": "rivals.online_ensembles:OzaBoost",
    "leveraging-bag": "rivals.online_ensembles:LeveragingBag",
    "tree": "rivals.online_ensembles:Tree",
    "naive-bayes": "rivals.online_ensembles:NaiveBayes",
    "majority": "baselines:Majority",
    "last-label": "baselines:LastLabel",
}


def create_learner(name: str, settings: Mapping[str, Any] | None = None) -> Learner:
    """A new learner, with its defaults for the settings that are not given."""
    if name not in LEARNERS:
        raise GooweError(f"There is no learner {name!r}. Choose from: {', '.join(LEARNERS)}.")
    module, _, class_name = LEARNERS[name].partition(":")
    learner_class = getattr(import_module(f"{__name__}.{module}"), class_name)
    known = inspect.signature(learner_class).parameters
    for setting, value in (settings or {}).items():
        if setting not in known:
            raise GooweError(f"The learner {name} has no setting {setting!r}. It has: {', '.join(known)}.")
        kind = type(known[setting].default)
        if not isinstance(value, (int, float) if kind is float else kind):
            raise GooweError(
                f"The setting {setting} of {name} must be of type {kind.__name__}, not {value!r}."
            )
    return learner_class(**settings or {})
