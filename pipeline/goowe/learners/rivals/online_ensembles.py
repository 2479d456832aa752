"""The settings and state of the learners that learn each row at once. online_kernels.py has their rules."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from goowe.learners.adwin import DEFAULT_DELTA, detectors_are_sound, new_detectors
from goowe.learners.base import Steps
from goowe.learners.rivals import online_kernels as kernels
from goowe.learners.rivals.committee import (
    HUGE,
    MAX_MEMBERS,
    MAX_ROWS,
    VACANT,
    BaseModel,
    Bounds,
    Committee,
    Members,
    require_range,
)
from goowe.learners.rivals.online_kernels import Online
from goowe.storage.arrays import Saved


def _start(rule: int, members: Members, founders: int) -> Online:
    online = Online()
    online.rule, online.members, online.rate = rule, members, 1.0
    members.count = members.recruits = founders
    members.ids[:founders], members.weights[:founders] = np.arange(founders), 1
    return online


class _OnlineCommittee(Committee):
    def _take(self, steps: Steps, begin: int, end: int, report_every: int, out: NDArray[np.float64]) -> None:
        kernels.take_steps(self._state, *steps, begin, end, report_every, out)

    def _bounds(self) -> Bounds:
        return {}

    def _most_changes(self, steps: int) -> int:
        return steps // self._state.period if self._state.period else 0

    def _load_rest(self, saved: Saved) -> None:
        members = self._state.members
        saved.require(members.count and members.ids[members.count - 1] != VACANT, "count")
        saved.require(members.weights.min() >= 0 and members.weights[: members.count].max() > 0, "weights")


class NaiveBayes(_OnlineCommittee):
    """Gaussians for numeric features, and counts for nominal ones."""

    def _new_state(self) -> Online:
        return _start(kernels.ALONE, BaseModel(base="naive-bayes").new_members(1), 1)


@dataclass(kw_only=True, eq=False)
class Tree(BaseModel, _OnlineCommittee):
    """One Hoeffding tree (Domingos and Hulten, 2000), with adaptive Naive Bayes leaves."""

    grace_period: int = 200
    confidence: float = 1e-7

    def _new_state(self) -> Online:
        return _start(kernels.ALONE, self.new_members(1), 1)


@dataclass(kw_only=True, eq=False)
class OzaBag(Tree):
    """Online bagging (Oza and Russell, 2001)."""

    members: int = 10

    def _new_state(self) -> Online:
        return self._resampled(kernels.BAGGING, 1.0)

    def _resampled(self, rule: int, rate: float) -> Online:
        require_range("members", self.members, 1, MAX_MEMBERS)
        online = _start(rule, self.new_members(self.members), self.members)
        online.rate, online.chance_of_zero = rate, math.exp(-rate)
        online.seed = int(np.random.default_rng(self.seed % 2**64).integers(2**62))
        return online


@dataclass(kw_only=True, eq=False)
class OzaBoost(OzaBag):
    """Online boosting (Oza and Russell, 2001)."""

    def _new_state(self) -> Online:
        online = self._resampled(kernels.BOOSTING, 1.0)
        online.boosted = np.zeros((2, online.members.width))
        return online

    def _bounds(self) -> Bounds:
        return {"boosted": (0, HUGE)}


@dataclass(kw_only=True, eq=False)
class LeveragingBag(OzaBag):
    """Leveraging Bagging (Bifet, Holmes and Pfahringer, 2010), without output codes."""

    rate: float = 6.0
    delta: float = DEFAULT_DELTA

    def _new_state(self) -> Online:
        require_range("rate", self.rate, 0.01, 100)
        require_range("delta", self.delta, 1e-12, 1)
        online = self._resampled(kernels.LEVERAGING, self.rate)
        online.delta, online.detectors = self.delta, new_detectors(self.members)
        return online

    def _bounds(self) -> Bounds:
        return {"detectors": (0, HUGE)}

    def _most_changes(self, steps: int) -> int:
        return steps

    def _load_rest(self, saved: Saved) -> None:
        super()._load_rest(saved)
        saved.require(detectors_are_sound(self._state.detectors), "detectors")


@dataclass(kw_only=True, eq=False)
class Dwm(BaseModel, _OnlineCommittee):
    """Dynamic Weighted Majority (Kolter and Maloof, 2007). At `members` experts, the weakest makes room."""

    base: str = "naive-bayes"
    members: int = 25
    period: int = 50
    beta: float = 0.5
    threshold: float = 0.01

    def _new_state(self) -> Online:
        require_range("members", self.members, 1, MAX_MEMBERS)
        require_range("period", self.period, 1, MAX_ROWS)
        require_range("beta", self.beta, 0.001, 1)
        require_range("threshold", self.threshold, 1e-100, 1)
        online = _start(kernels.DWM, self.new_members(self.members, hard=True), 1)
        online.period, online.beta, online.threshold = self.period, self.beta, self.threshold
        return online


@dataclass(kw_only=True, eq=False)
class Oaue(BaseModel, _OnlineCommittee):
    """The Online Accuracy Updated Ensemble (Brzezinski and Stefanowski, 2014)."""

    members: int = 10
    window_size: int = 500

    def _new_state(self) -> Online:
        require_range("members", self.members, 1, MAX_MEMBERS)
        require_range("window_size", self.window_size, 1, MAX_ROWS)
        online = _start(kernels.OAUE, self.new_members(self.members + 1), 1)
        online.period, online.labels = self.window_size, np.zeros(self.window_size, np.int64)
        online.losses = np.zeros((self.window_size + 1, online.members.width))
        return online

    def _bounds(self) -> Bounds:
        return {
            "candidate": (0, self.members),
            "chance_error": (0, 1),
            "losses": (-1, 2 * MAX_ROWS),
            "labels": (0, max(self._state.members.forest.classes - 1, 0)),
        }
