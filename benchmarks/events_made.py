"""Generated event streams. `logins` and `tickets` are held out: no default was chosen by their results."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

_START, _HOUR, _DAY = 1_700_000_000_000, 3_600_000, 86_400_000


def _popular(random: np.random.Generator, values: int, rows: int) -> NDArray[np.int64]:
    return (values * random.random(rows) ** 2.5).astype(np.int64)


def _effects(random: np.random.Generator, keys: NDArray[Any], spread: float) -> NDArray[np.float64]:
    distinct, places = np.unique(keys, return_inverse=True)
    return random.normal(0, spread, len(distinct))[places]


def _coin(random: np.random.Generator, log_odds: NDArray[np.float64]) -> NDArray[np.bool_]:
    return random.logistic(size=len(log_odds)) < log_odds


def _timed(time: NDArray[Any], delay: Any, label: Any, **columns: Any) -> pa.Table:
    times = {"time": _START + time, "label_time": _START + time + delay}
    stamps = {name: pa.array(ms.astype(np.int64), pa.timestamp("ms")) for name, ms in times.items()}
    return pa.table(stamps | columns | {"label": label})


def ids(rows: int = 120_000) -> pa.Table:
    """Whole-number ids and no time. Three ids and three pairs have effects."""
    random = np.random.default_rng(5)
    a, b, c, d, e, f = (
        random.permutation(7 * n)[_popular(random, n, rows)] for n in (20000, 3000, 300, 40, 12, 5)
    )
    spreads = (a, 0.85), (b, 0.7), (c, 0.4), (c * 999 + e, 1.0), (d * 999 + f, 0.7), (b * 999 + f, 0.7)
    label = _coin(random, sum(_effects(random, *each) for each in spreads) - 1.5)
    return pa.table({"a": a, "b": b, "c": c, "d": d, "e": e, "f": f, "label": label.astype(np.int64)})


def clicks(rows: int = 100_000) -> pa.Table:
    """Whole-number ids, and a class of about 0.3%. Channels go with apps, and busy addresses seldom buy."""
    random = np.random.default_rng(9)
    time, address = np.sort(random.integers(0, 3 * _DAY, rows)), _popular(random, 60_000, rows)
    app, device, system = ((random.zipf(1.5, rows) - 1) % n for n in (300, 100, 130))
    channel = (app * 37 + _popular(random, 9, rows) ** 2) % 170
    spreads = (app, 1.6), (device, 0.6), (app * 999 + channel, 1.2), (device * 999 + system, 0.7)
    log_odds = sum(_effects(random, *each) for each in spreads) + 0.25 * np.log1p(address)
    label = _coin(random, log_odds - np.log(np.exp(log_odds).mean() / 0.003)).astype(np.int64)
    address = random.permutation(400_000)[address]
    return _timed(time, _HOUR, label, address=address, app=app, device=device, system=system, channel=channel)


def conversions(rows: int = 100_000) -> pa.Table:
    """A purchase is known within a day or so, and its absence only after two to thirty days."""
    random = np.random.default_rng(6)
    time, price = np.sort(random.integers(0, 60 * _DAY, rows)), random.lognormal(3, 1, rows).round(2)
    shop, campaign = _popular(random, 200, rows), time // (5 * _DAY) * 4 + random.integers(0, 12, rows)
    log_odds = _effects(random, shop, 0.6) + _effects(random, campaign, 0.3) - 0.4 * np.log(price)
    label = _coin(random, log_odds)
    delay = np.where(label, random.exponential(_DAY / 2, rows), random.integers(2 * _DAY, 30 * _DAY, rows))
    campaigns = [f"c{number}" for number in campaign]
    return _timed(time, delay, label.astype(np.int64), shop=shop, campaign=campaigns, price=price)


def logins(rows: int = 150_000) -> pa.Table:
    """Takeovers, 2% of logins: from a country new to the user, at night, or in bursts from an address."""
    random = np.random.default_rng(7)
    time, user = np.sort(random.integers(0, 45 * _DAY, rows)), _popular(random, 8000, rows)
    travels = random.random(rows) < 0.04
    country = np.where(travels, random.integers(0, 30, rows), user * 7919 % 30)
    in_burst = random.random(rows) < 0.015
    address = np.where(in_burst, 10**6 + time // (9 * _HOUR), user * 3 + random.integers(0, 3, rows))
    age = random.exponential(300 * _DAY, 8000)[user] + time
    night = time // _HOUR % 24 < 5
    log_odds = (
        -5.5 + 3 * travels + 5 * in_burst + night + 1.5 * (age < 60 * _DAY) + _effects(random, user, 0.5)
    )
    return _timed(
        time,
        random.exponential(2 * _DAY, rows),
        _coin(random, log_odds).astype(np.int64),
        user=[f"u-{number * 2654435761 % 2**32:08x}" for number in user],
        address=[".".join(map(str, (int(n) * 2654435761 % 2**32).to_bytes(4))) for n in address],
        country=[f"land{number}" for number in country],
        signed_up=pa.array((_START + time - age).astype(np.int64), pa.timestamp("ms")),
        seconds_typing=random.lognormal(1, 0.5, rows).round(2),
    )


def tickets(rows: int = 30_000) -> pa.Table:
    """Six queues, told by Cyrillic or Chinese text, a list of tags, and the customer's habit."""
    random = np.random.default_rng(8)
    time, customer = np.sort(random.integers(0, 90 * _DAY, rows)), _popular(random, 3000, rows)
    queue = np.where(random.random(rows) < 0.5, customer * 31 % 6, _popular(random, 6, rows))
    scripts = [
        ["".join(map(chr, first + random.integers(0, letters, length))) + gap for _ in range(3000)]
        for first, letters, length, gap in ((0x430, 32, 6, " "), (0x4E00, 900, 2, ""))
    ]
    topics = random.integers(0, 3000, (6, 150))
    texts, tags = [], []
    for own, writer in zip(queue, customer, strict=True):
        count = random.integers(5, 30)
        on_topic = random.random(count) < 0.1
        words = np.where(on_topic, topics[own, _popular(random, 150, count)], _popular(random, 3000, count))
        texts.append("".join(scripts[writer % 2][word] for word in words))
        numbers = [
            own * 5 + n % 5 if random.random() < 0.25 else n for n in random.integers(0, 40, count % 5)
        ]
        tags.append([f"tag{number}" for number in numbers])
    label = [f"queue{number}" for number in queue]
    return _timed(time, random.exponential(6 * _HOUR, rows), label, customer=customer, text=texts, tags=tags)


MADE: dict[str, Callable[[], pa.Table]] = {
    each.__name__: each for each in (ids, clicks, conversions, logins, tickets)
}
