"""The settings and state of the learners that learn each row at once. online_kernels.py has their rules."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from goowe.learners.adwin import ADWIN_SIZE, DEFAULT_DELTA
from goowe.learners.base import Steps, kept_labels
from goowe.learners.rivals import online_kernels as kernels
from goowe.learners.rivals.committee import (
    HUGE,
    MAX_MEMBERS,
    MAX_ROWS,
    BaseModel,
    Committee,
    require_range,
)
from goowe.learners.rivals.online_kernels import Online
from goowe.native.simd import padded
from goowe.storage.arrays import Field, counter


class _OnlineCommittee(Committee):
    def _take(self, steps: Steps, begin: int, end: int, report_every: int, out: NDArray[np.float64]) -> None:
        kernels.take_steps(self.state, *steps, begin, end, report_every, out)

    def _most_changes(self, steps: int) -> int:
        return steps // self.state.period if self.state.period else 0


class NaiveBayes(_OnlineCommittee):
    """Gaussians for numeric features, and counts for nominal ones."""

    def _new_state(self) -> Online:
        return Online(kernels.ALONE, BaseModel(base="naive-bayes").new_members(1), 1, {})


@dataclass(kw_only=True, eq=False)
class Tree(BaseModel, _OnlineCommittee):
    """One Hoeffding tree (Domingos and Hulten, 2000), with adaptive Naive Bayes leaves."""

    grace_period: int = 200
    confidence: float = 1e-7

    def _new_state(self) -> Online:
        return Online(kernels.ALONE, self.new_members(1), 1, {})


@dataclass(kw_only=True, eq=False)
class OzaBag(Tree):
    """Online bagging (Oza and Russell, 2001)."""

    members: int = 10

    def _new_state(self) -> Online:
        return self._resampled(kernels.BAGGING, 1.0, {})

    def _resampled(self, rule: int, rate: float, fields: dict[str, Field]) -> Online:
        require_range("members", self.members, 1, MAX_MEMBERS)
        online = Online(rule, self.new_members(self.members), self.members, fields)
        online.rate, online.chance_of_zero = rate, math.exp(-rate)
        online.seed = int(np.random.default_rng(self.seed % 2**64).integers(2**62))
        return online


@dataclass(kw_only=True, eq=False)
class OzaBoost(OzaBag):
    """Online boosting (Oza and Russell, 2001)."""

    def _new_state(self) -> Online:
        return self._resampled(kernels.BOOSTING, 1.0, {"boosted": Field((2, padded(self.members)), 0, HUGE)})


@dataclass(kw_only=True, eq=False)
class LeveragingBag(OzaBag):
    """Leveraging Bagging (Bifet, Holmes and Pfahringer, 2010), without output codes."""

    rate: float = 6.0
    delta: float = DEFAULT_DELTA

    def _new_state(self) -> Online:
        require_range("rate", self.rate, 0.01, 100)
        require_range("delta", self.delta, 1e-12, 1)
        detectors = Field((self.members, ADWIN_SIZE), 0, HUGE)
        online = self._resampled(kernels.LEVERAGING, self.rate, {"detectors": detectors})
        online.delta = self.delta
        return online

    def _most_changes(self, steps: int) -> int:
        return steps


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
        online = Online(kernels.DWM, self.new_members(self.members, hard=True), 1, {})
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
        members = self.new_members(self.members + 1)
        fields = {
            "candidate": counter(self.members),
            "chance_error": Field(low=0, high=1),
            "losses": Field((self.window_size + 1, members.width), -1, 2 * MAX_ROWS),
            "labels": kept_labels(self.window_size),
        }
        online = Online(kernels.OAUE, members, 1, fields)
        online.period = self.window_size
        return online
