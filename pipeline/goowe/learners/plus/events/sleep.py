"""Which members of the event tier run. One that adds nothing sleeps, and is tried again later."""

from typing import TYPE_CHECKING

import numpy as np

from goowe.learners.plus.events.blend import Blend, solve
from goowe.learners.plus.events.boosting import add_up_all
from goowe.learners.plus.events.row import (
    BOOSTED,
    FIRST_TIER,
    LETTERS,
    LINEAR,
    MEMBER_COUNT,
    NETWORK,
    PAIRS,
    WORDS,
)

if TYPE_CHECKING:
    from goowe.learners.plus.events.steps import TierState

_OF_COLUMNS = NETWORK, BOOSTED, LINEAR, PAIRS
_SHORT, _USUAL, _LONG = 1024, 4096, 65_536  # Labels for which members are awake before they are judged.
_LONGEST_SLEEP = 262_144
_LEAST_WORTH = 0.001  # The share of the loss that members must save.


def review(tier: TierState) -> None:
    """Wake the members that have slept long enough, or else let some sleep that are worth little."""
    blend, since = tier.blend, tier.learned - tier.turns
    asleep = ~(blend.awake | tier.muted) >> np.arange(MEMBER_COUNT) & 1 == 1
    if len(rested := np.flatnonzero(asleep & (since >= np.minimum(4 * tier.turns, _LONGEST_SLEEP)))):
        wake(tier, rested.tolist())
        return
    voting = [
        member for member in np.flatnonzero(blend.a.diagonal() > 1.0).tolist() if blend.awake >> member & 1
    ]
    lag = tier.replay.lag * tier.learned / max(tier.replay.count, 1)
    has_text = WORDS in voting or LETTERS in voting
    # The first tier costs most. The network and the trees start slowly, so they sleep only with the rest.
    # A member is judged by what it served, so a trial lasts until those rows' labels have come.
    trials = [
        ((FIRST_TIER,), (_SHORT if has_text else _USUAL) + lag),
        (_OF_COLUMNS, (_SHORT if has_text else 2 * _USUAL) + 2 * lag),
        ((LETTERS,), _LONG / 4 + 2 * lag),
        *(((member,), _LONG + 2 * lag) for member in (PAIRS, LINEAR, WORDS)),
    ]
    for group, trial in trials:
        members = [member for member in group if member in voting]
        others = [member for member in voting if member not in group]
        if not members or not others:
            continue
        catching_up = min(tier.turns[members].max() / 8, _LONG / 4)
        # Rows without text need a member too.
        may_sleep = since[members].min() >= trial + catching_up and (
            min(others) < WORDS or blend.textless < 0.01
        )
        if may_sleep and _worth(blend, members, others) < _LEAST_WORTH * blend.loss:
            put_to_sleep(tier, members)
            return


def _worth(blend: Blend, members: list[int], others: list[int]) -> float:
    """By how much the loss would rise, were the others weighted anew without these."""
    others = [member for member in others if blend.weights[member] > 0]
    a, weights = blend.a + np.eye(MEMBER_COUNT), blend.weights[members]
    shared = a[np.ix_(others, members)] @ weights
    made_up = shared @ np.linalg.pinv(a[np.ix_(others, others)]) @ shared
    return float(weights @ a[np.ix_(members, members)] @ weights - made_up) / 2


def wake(tier: TierState, members: list[int]) -> None:
    blend = tier.blend
    for member in members:
        blend.awake |= 1 << member
        blend.a[member] = blend.a[:, member] = blend.d[member] = blend.prior[member] = 0.0
        tier.turns[member] = tier.learned
    if BOOSTED in members:
        add_up_all(tier.boosting, tier.replay)


def put_to_sleep(tier: TierState, members: list[int]) -> None:
    for member in members:
        tier.blend.awake &= ~(1 << member)
        tier.turns[member] = tier.learned
    for _ in range(64):
        solve(tier.blend)
