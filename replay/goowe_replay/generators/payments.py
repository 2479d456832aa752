"""Card payments as a shop's systems would log them, with frauds whose causes are known."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from goowe_replay.generators.base import Random
from goowe_replay.rows import ColumnRoles, Integers, Rows, Source

PAYMENTS_A_DAY = 2000
# Each fraud shows in one field. An honest payment has no cause.
CAUSES = ("", "terminal_id", "card_id", "amount", "description")
_HONEST, _SKIMMED, _STOLEN, _LARGE, _SCAM = range(5)

_MINUTE, _HOUR, _DAY = 60_000, 3_600_000, 86_400_000
_START = 1_704_067_200_000  # 1 January 2024
_SETTLED = 3 * _DAY
_CARDS, _TERMINALS = 3000, 300
_SKIMMED_DAYS, _DAYS_BETWEEN_SKIMMERS, _DAYS_OF_A_SCAM = 15, 5, 25
_DAYS_IN_A_BATCH = 8

_COUNTRIES = {"DE": 0.5, "FR": 0.2, "NL": 0.12, "AT": 0.1, "ES": 0.08}
_CHANNELS = ("chip", "contactless", "online")
_GOODS = (
    "coffee and cake", "weekly groceries", "train ticket", "fuel", "pharmacy", "books", "lunch menu",
    "cinema tickets", "running shoes", "phone case", "garden tools", "flowers", "pizza delivery", "taxi ride",
    "dog food", "haircut", "parking", "board game", "winter coat", "office supplies",
)  # fmt: skip
_SCAMS = ("gift voucher codes", "crypto wallet top-up", "prize release fee", "parcel customs charge")
_PLACES = (
    "at the main station", "in the old town", "at the market", "at the airport", "in the shopping centre",
    "by the harbour", "from the web shop", "with loyalty points",
)  # fmt: skip


class Days(NamedTuple):
    rows: Rows
    causes: Integers  # Places in CAUSES.


class _Drawn(NamedTuple):
    time: Integers
    card: Integers
    terminal: Integers
    cents: Integers
    goods: Integers
    place: Integers
    channel: Integers
    chargeback_time: Integers
    cause: Integers


@dataclass
class Payments(Source):
    """A chargeback comes within three days. A payment is then due, and honest if it has had none."""

    seed: int = 1

    endless = True
    classes = ("0", "1")
    roles = ColumnRoles(target="label", key="key", time="time", label_time="label_time", due="due")

    def __post_init__(self) -> None:
        random = np.random.default_rng([self.seed, 0])
        self._card_ids = 4_000_000 + random.choice(1_000_000, _CARDS, replace=False)
        self._usual_cents = random.lognormal(np.log(2500), 0.5, _CARDS)
        activity = random.gamma(4, size=_CARDS)
        self._card_shares = activity / activity.sum()
        self._terminal_ids = pa.array(f"T{n}" for n in 1000 + random.choice(9000, _TERMINALS, replace=False))
        self._countries = pa.array(random.choice(list(_COUNTRIES), _TERMINALS, p=list(_COUNTRIES.values())))
        self._skimming_order = random.permutation(_TERMINALS)

    def batches(self) -> Iterator[Rows]:
        return (days.rows for days in self.with_causes())

    def with_causes(self) -> Iterator[Days]:
        for first in count(0, _DAYS_IN_A_BATCH):
            days = [self._day(day) for day in range(first, first + _DAYS_IN_A_BATCH)]
            drawn = _Drawn(*map(np.concatenate, zip(*days, strict=True)))
            yield Days(self._rows(drawn, first * PAYMENTS_A_DAY), drawn.cause)

    def _day(self, day: int) -> _Drawn:
        random, size = np.random.default_rng([self.seed, 1, day]), PAYMENTS_A_DAY
        time = (random.normal(14, 4, size) % 24 * _HOUR).astype(np.int64)
        card = random.choice(_CARDS, size, p=self._card_shares)
        terminal, goods = random.integers(_TERMINALS, size=size), random.integers(len(_GOODS), size=size)
        cause = random.choice([_HONEST, _LARGE, _SCAM], size, p=[0.994, 0.003, 0.003])
        cause[np.isin(terminal, self._skimmed(day)) & (random.random(size) < 0.8)] = _SKIMMED
        _steal_a_card(random, time, card, cause)
        usual = self._usual_cents[card] * random.lognormal(0, 0.4, size)
        cents = np.where(cause == _LARGE, random.uniform(40_000, 150_000, size), usual).astype(np.int64)
        goods[cause == _SCAM] = len(_GOODS) + day // _DAYS_OF_A_SCAM % len(_SCAMS)
        time = _START + day * _DAY + time // 1000 * 1000
        place, channel = random.integers(len(_PLACES), size=size), random.integers(len(_CHANNELS), size=size)
        chargeback_time = time + random.integers(12 * 60, _SETTLED // _MINUTE, size) * _MINUTE
        order = np.argsort(time, kind="stable")
        drawn = _Drawn(time, card, terminal, cents, goods, place, channel, chargeback_time, cause)
        return _Drawn(*(column[order] for column in drawn))

    def _skimmed(self, day: int) -> Integers:
        turns = day // _DAYS_BETWEEN_SKIMMERS - np.arange(_SKIMMED_DAYS // _DAYS_BETWEEN_SKIMMERS)
        return self._skimming_order[turns % _TERMINALS]

    def _rows(self, drawn: _Drawn, first_row: int) -> Rows:
        goods, places = pa.array(_GOODS + _SCAMS).take(drawn.goods), pa.array(_PLACES).take(drawn.place)
        features = {
            "card_id": self._card_ids[drawn.card],
            "terminal_id": self._terminal_ids.take(drawn.terminal),
            "amount": drawn.cents / 100,
            "country": self._countries.take(drawn.terminal),
            "channel": pa.array(_CHANNELS).take(drawn.channel),
            "description": pc.binary_join_element_wise(goods, places, " "),
        }
        numbers = pa.array(first_row + np.arange(len(drawn.time))).cast(pa.string())
        is_fraud = drawn.cause != _HONEST
        return Rows(
            pa.record_batch(features),
            labels=pa.array(self.classes).take(is_fraud.astype(np.int8)),
            keys=pc.binary_join_element_wise("pay", numbers, "-"),
            times=drawn.time,
            label_times=np.where(is_fraud, drawn.chargeback_time, drawn.time + _SETTLED),
            due=drawn.time + _SETTLED,
        )


def _steal_a_card(random: Random, time: Integers, card: Integers, cause: Integers) -> None:
    """Turn the first payments into a thief's, a few minutes apart."""
    spree = random.integers(5, 10)
    time[:spree] = min(time[0], 23 * _HOUR) + np.cumsum(random.integers(_MINUTE, 5 * _MINUTE, spree))
    card[:spree], cause[:spree] = card[0], _STOLEN
