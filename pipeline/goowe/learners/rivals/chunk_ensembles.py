"""Ensembles that build a member on each chunk: one skeleton, with a voting rule and a replacement rule."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from goowe.learners.base import FORGOTTEN, Steps
from goowe.learners.rivals import chunk_kernels as kernels
from goowe.learners.rivals.chunk_kernels import Chunk
from goowe.learners.rivals.committee import (
    MAX_MEMBERS,
    MAX_ROWS,
    BaseModel,
    Committee,
    require_choice,
    require_range,
)
from goowe.learners.weighting.weights import Window

Floats = NDArray[np.float64]

VOTES = ("aue2", "awe", "majority", "dwm", "goowe", "goowe-min", "goowe-max", "learn-nse", "ensds")
REPLACEMENTS = ("aue2", "awe", "dwm", "goowe", "error", "oldest")

_LIVE_RULES = {
    "dwm": kernels.PUNISHED,
    "goowe": kernels.OPTIMUM,
    "goowe-min": kernels.LEAST_OPTIMUM,
    "goowe-max": kernels.GREATEST_OPTIMUM,
}
_BY_ERRORS = ("learn-nse", "ensds")
_MAX_WINDOW_MEMBERS = 256
_TINY = 1e-9


@dataclass(kw_only=True, eq=False)
class Aue2(BaseModel, Committee):
    """The Accuracy Updated Ensemble (Brzezinski and Stefanowski, 2014). The others are settings of it.

    With `update`, old members learn each chunk too. With `folds`, a newcomer is judged by cross-validation;
    with 0 it is taken to be flawless. `beta` belongs to the dwm rules, and `slope` and `midpoint` shape the
    sigmoid by which the learn-nse and ensds rules weigh a member's past errors.
    """

    members: int = 10
    chunk_size: int = 500
    vote: str = "aue2"
    replace: str = "aue2"
    update: bool = True
    folds: int = 0
    beta: float = 0.5
    slope: float = 0.5
    midpoint: float = 10.0

    def _new_state(self) -> Chunk:
        require_choice("vote", self.vote, VOTES)
        require_choice("replace", self.replace, REPLACEMENTS)
        keeps_window = self.vote.startswith("goowe") or self.replace == "goowe"
        require_range("members", self.members, 1, _MAX_WINDOW_MEMBERS if keeps_window else MAX_MEMBERS)
        require_range("chunk_size", self.chunk_size, 1, MAX_ROWS)
        if self.folds:
            require_range("folds", self.folds, 2, 100)
        require_range("beta", self.beta, 0.001, 1)
        require_range("slope", self.slope, 0, 5)
        require_range("midpoint", self.midpoint, 0, 100)
        chunk, trees = Chunk(), self.members + bool(self.folds)  # Cross-validation needs a spare.
        chunk.members = self.new_members(trees, self.chunk_size, hard=self.vote in _BY_ERRORS)
        chunk.size, chunk.log2_beta = self.chunk_size, math.log2(self.beta)
        chunk.live_rule = _LIVE_RULES.get(self.vote, kernels.FIXED)
        chunk.keeps_window = keeps_window
        chunk.keeps_mistakes = bool({self.vote, self.replace} & {"dwm", "error", *_BY_ERRORS})
        chunk.window = Window(self.chunk_size, trees) if keeps_window else Window(1, 1)
        chunk.window.members = 0
        chunk.most_members = self.members
        return chunk

    def _take(self, steps: Steps, begin: int, end: int, report_every: int, out: Floats) -> None:
        while (begin := kernels.collect(self.state, *steps, begin, end, report_every, out)) >= 0:
            self._learn_chunk()
            kernels.begin_chunk(self.state, report_every > 0)

    def _learn_chunk(self) -> None:
        chunk, members = self.state, self.state.members
        newcomer_loss = self._cross_validate()
        newcomer = members.count if members.count < self.members else self._weakest(newcomer_loss)
        if self.update:
            for member in range(members.count):
                if member != newcomer:
                    kernels.teach(chunk, member, False, self.chunk_size, 1)
        if newcomer is not None:
            self._recruit(newcomer, newcomer_loss)
        if chunk.live_rule == kernels.FIXED:
            weights = np.maximum(self._weights(), 0)
            if not weights.any():
                weights[chunk.losses[: members.count].argmin()] = 1
            members.weights[: members.count] = weights
        chunk.losses[:] = chunk.mistakes[:] = 0

    def _cross_validate(self) -> float:
        if not self.folds:
            return 0.0
        chunk, spare = self.state, self.members
        chunk.losses[spare] = 0
        for fold in range(self.folds):
            kernels.teach(chunk, spare, True, fold, self.folds)
        return float(chunk.losses[spare])

    def _weakest(self, newcomer_loss: float) -> int | None:
        """The member to drop, or None if the newcomer is worse than all."""
        chunk = self.state
        match self.replace:
            case "aue2":
                faults = chunk.losses
            case "awe":
                # All that are no better than chance have the same weight, 0. The oldest of them goes.
                faults = np.minimum(chunk.losses, self._chance_error() * self.chunk_size)
                if newcomer_loss > chunk.losses[: self.members].max():
                    return None
            case "dwm":
                faults = chunk.punishments
            case "goowe":
                faults = -np.abs(chunk.window.weights)
            case "error":
                faults = self._errors()
            case _:
                faults = np.zeros(self.members)
        return int(np.lexsort((chunk.members.ids[: self.members], -faults[: self.members]))[0])

    def _recruit(self, member: int, loss: float) -> None:
        chunk, members = self.state, self.state.members
        chunk.punishments[member] = chunk.punishments[: max(members.count, 1)].min()
        chunk.mistakes[:, member] = chunk.past_errors[:, member] = 0
        members.count = max(members.count, member + 1)
        members.ids[member], members.joined[member] = members.recruits, members.learned
        members.recruits += 1
        kernels.teach(chunk, member, True, 0 if self.vote in _BY_ERRORS else self.chunk_size, 1)
        chunk.losses[member] = loss

    def _weights(self) -> Floats:
        chunk, count = self.state, self.state.members.count
        match self.vote:
            case "aue2":
                return 1 / (self._chance_error() + chunk.losses[:count] / self.chunk_size + _TINY)
            case "awe":
                return self._chance_error() - chunk.losses[:count] / self.chunk_size
            case "majority":
                return np.ones(count)
        return self._weights_by_past_errors()

    def _chance_error(self) -> float:
        """The mean squared error of answering with the classes' shares of the chunk."""
        labels = self.state.labels[self.state.labels != FORGOTTEN]
        shares = np.bincount(labels) / len(labels)
        return float((shares * (1 - shares) ** 2).sum())

    def _errors(self) -> Floats:
        """Learn++.NSE counts a row that the ensemble got right for less: the ensemble's error."""
        chunk, missed = self.state, int(self.state.missed.sum())
        easy = missed / self.chunk_size if self.vote == "learn-nse" and missed else 1.0
        return (easy * chunk.mistakes[0] + chunk.mistakes[1]) / (easy * (self.chunk_size - missed) + missed)

    def _weights_by_past_errors(self) -> Floats:
        members = self.state.members
        errors = np.clip(self._errors()[: members.count], _TINY, 0.5)
        weighted, mass = self.state.past_errors[:, : members.count]
        age = (members.learned - members.joined[: members.count]) // self.chunk_size
        sigmoid = 1 / (1 + np.exp(-self.slope * (age - self.midpoint)))
        if self.vote == "ensds":
            share = sigmoid / (sigmoid + mass)
        else:
            share, errors = sigmoid, errors / (1 - errors)
        weighted += share * errors
        mass += share
        return np.log(mass / weighted)

    def _most_changes(self, steps: int) -> int:
        return steps // self.chunk_size


@dataclass(kw_only=True, eq=False)
class Awe(Aue2):
    """The Accuracy Weighted Ensemble (Wang, Fan, Yu and Han, 2003), which has `folds=10` in its paper."""

    vote: str = "awe"
    replace: str = "awe"
    update: bool = False


@dataclass(kw_only=True, eq=False)
class LearnNse(Aue2):
    """Learn++.NSE (Elwell and Polikar, 2011). It prunes nothing until it has `members` members."""

    base: str = "naive-bayes"
    members: int = 25
    vote: str = "learn-nse"
    replace: str = "error"
    update: bool = False


@dataclass(kw_only=True, eq=False)
class Ensds(LearnNse):
    """The Ensemble for Non-Stationary Data Streams (Thalor and Patil, 2016)."""

    vote: str = "ensds"
