"""The past of each id and pair, by hash: how active it is, its usual amounts, and how its labels have gone.

A label is a hit if it is of any class but the usual one. An entry also holds its last and its leading class,
for streams with more than two.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from goowe.learners.plus.arithmetic import TINY
from goowe.learners.plus.events.fields import MEASURES, NONE, Fields
from goowe.learners.plus.events.row import (
    CHANGES,
    CHANGING_KEYS,
    FIRST_CHANGE,
    FIRST_KEY_CODE,
    FIRST_KEY_TERM,
    KEY_CODES,
    KEYS,
    Bytes,
    Row,
    as_code,
    mix,
    rate_code,
    rough_log2,
    signed_log,
)
from goowe.native.structs import Floats, Ints, Singles, SmallInts, Struct, entry, inlined, linked
from goowe.storage.archive import Arrays
from goowe.storage.arrays import Axis, Field, Saved, Stateful, counter, enlarged

# An entry's whole numbers. MARKS has a byte for each watched column: four bits of its last two values.
KEY, TIME, MARKS, PACKED = range(4)
WHOLES = 4
# PACKED: the last 16 hits, newest lowest; the last and the leading class; its lead; when it was last served.
LAST, _LEADER, _LEAD, _TOUCHED = 16, 24, 32, 36
_TICK = 10  # Idleness is counted in 2**_TICK rows.
# Its other numbers. The two ages are in seconds before TIME.
ROWS, LABELS, HITS, PACE, LABEL_AGE, RUN_AGE, FAST, SLOW, SURPRISE, RECENT, USUAL = range(11)
REALS = USUAL + MEASURES
ENTRY_BYTES = 8 * WHOLES + 4 * REALS + 13  # With its share of the chains.
_MOST_COUNT = 1e6
_CANDIDATES = 8  # For forgetting.


class History(Struct, Stateful):
    """Entries lie in the order of their coming. Chains of equal hashes find them, and are not stored."""

    most: int
    count: int
    hand: int  # Where the search for an idle entry goes on.
    mask: int
    wholes: Ints  # (room, WHOLES)
    reals: Singles  # (room, REALS)
    changed: Bytes  # (room): since the last snapshot
    heads: SmallInts  # (mask + 1): an entry's number plus 1, or 0
    links: SmallInts  # (room): likewise
    found: Ints  # (KEYS): the entries of the row that was described last, or NONE
    amounts: Floats  # (MEASURES): the logarithms of its amounts

    def __init__(self, megabytes: float) -> None:
        self.most = int(min(max(megabytes * 2**20 // ENTRY_BYTES, 4 * KEYS), 2**30))
        self._apart = False  # Whether `to_arrays` leaves out the entries, which a snapshot writes in pieces.

    def _fields(self) -> dict[str, Field]:
        entries = Axis("entries")
        return {
            "hand": counter(),
            "wholes": Field((entries, WHOLES), -(2**63), 2**63, np.int64),
            "reals": Field((entries, REALS), -1e20, 1e20, np.float32, missing=True),
        }

    @contextmanager
    def set_apart(self) -> Iterator[None]:
        self._apart = True
        try:
            yield
        finally:
            self._apart = False

    def _pack(self) -> Arrays:
        count = 0 if self._apart else self.count
        return super()._pack() | {"wholes": self.wholes[:count], "reals": self.reals[:count]}

    def _check(self, arrays: Arrays, saved: Saved) -> None:
        saved.require(~np.isnan(arrays["reals"][:, :RECENT]), "reals")

    def _prepare(self) -> None:
        self.found, self.amounts = np.zeros(KEYS, np.int64), np.zeros(MEASURES)
        if len(self.wholes) > self.most:  # The budget is smaller than it was.
            last_served = self.wholes[:, PACKED] >> _TOUCHED
            kept = np.sort(np.lexsort((self.reals[:, ROWS], last_served))[-self.most :])
            self.wholes, self.reals = self.wholes[kept], self.reals[kept]
        self.count = len(self.wholes)
        self.changed = np.ones(self.count, np.uint8)
        self._link()

    @property
    def nbytes(self) -> int:
        return self.count * ENTRY_BYTES

    def reserve(self, entries: int) -> None:
        if min(self.count + entries, self.most) > len(self.wholes):
            # Pages cost nothing until they are written, so a long step is cheaper than many copies.
            room = min(max(8 * self.count, self.count + entries, 4096), self.most)
            for name in "wholes", "reals", "changed":
                old = getattr(self, name)
                setattr(self, name, enlarged(old[: self.count], (room, *old.shape[1:])))
            self._link()

    def _link(self) -> None:
        self.links = np.zeros(len(self.wholes), np.int32)
        self.heads = np.zeros(1 << len(self.wholes).bit_length(), np.int32)
        self.mask = len(self.heads) - 1
        _link_all(self)


@inlined()
def _link(history: History, at: int) -> None:
    head = history.wholes[at * WHOLES + KEY] & history.mask
    history.links[at], history.heads[head] = history.heads[head], at + 1


@entry()
def _link_all(history: History) -> None:
    for at in range(history.count):
        _link(history, at)


@inlined()
def _find(history: History, key: int) -> int:
    at = history.heads[key & history.mask] - 1 if key else NONE
    while at != NONE and history.wholes[at * WHOLES + KEY] != key:
        at = history.links[at] - 1
    return at


@inlined()
def _forget_one(history: History, tick: int) -> int:
    """Free the idlest of the next few entries. An id that came once counts as four times as idle."""
    idlest, longest = 0, -1
    for _ in range(_CANDIDATES):
        history.hand = at = history.hand + 1 if history.hand + 1 < history.count else 0
        idle = (tick - (history.wholes[at * WHOLES + PACKED] >> _TOUCHED) & 2**27 - 1) + 1
        idle *= 4 if history.reals[at * REALS + ROWS] < 2 else 1
        if idle > longest:
            idlest, longest = at, idle
    link = history.heads[history.wholes[idlest * WHOLES + KEY] & history.mask :]
    while link[0] != idlest + 1:
        link = history.links[link[0] - 1 :]
    link[0] = history.links[idlest]
    return idlest


@inlined()
def _age_code(seconds: float) -> int:
    return as_code(1.5 + 9.5 * rough_log2(1.0 + abs(seconds)))


@inlined()
def _count_code(count: float) -> int:
    return as_code(1.5 + 12.5 * rough_log2(1.0 + max(count, 0.0)))


@inlined()
def _shrunk(rate: float, weight: float, base_rate: float) -> int:
    return rate_code(rate * weight + base_rate, (1.0 - rate) * weight + 1.0 - base_rate)


@inlined()
def _mark(token: int) -> int:
    return 1 + (mix(1, token) & 0xFFFF) % 15


@inlined()
def _describe_labels(codes: Bytes, reals: Singles, packed: int, gap: float, base_rate: float) -> None:
    labels, hits = reals[LABELS], packed & 0xFFFF
    latest = 8 * (hits & 1) + 2 * (hits & 2) + (hits >> 1 & 2) + (hits >> 3 & 1)
    codes[7] = 8 + 16 * latest
    codes[8] = _shrunk(reals[FAST], min(labels, 8.0), base_rate)
    codes[9] = _shrunk(reals[SLOW], min(labels, 64.0), base_rate)
    codes[10] = _shrunk(reals[HITS] / max(labels, 1.0), labels, base_rate)
    codes[11] = as_code(128.0 + 25.0 * signed_log(20.0 * reals[SURPRISE]))
    if labels:
        codes[12], codes[13] = _age_code(gap + reals[LABEL_AGE]), _age_code(gap + reals[RUN_AGE])
        run, others = 1, hits ^ 0xFFFF if hits & 1 else hits
        while run < min(labels, 16.0) and not others >> run & 1:
            run += 1
        codes[14] = as_code(128.0 + 30.0 * signed_log(run if hits & 1 else -run))


@linked
def describe_history(history: History, fields: Fields, row: Row, base_rate: float) -> None:
    """Fill in the codes and terms of the row's keys. It changes no state."""
    for measure in range(MEASURES):
        place = fields.measures[measure]
        number = fields.numbers[place] if place != NONE else np.nan
        known = number == number and fields.scale[place] > 0.0
        history.amounts[measure] = (
            signed_log(min(max(16.0 * number / fields.scale[place], -1e30), 1e30)) if known else np.nan
        )
    for key in range(row.key_count):
        history.found[key] = _find(history, row.keys[key])
    for key in range(row.key_count):
        at, codes = history.found[key], row.codes[FIRST_KEY_CODE + key * KEY_CODES :]
        if at == NONE:
            if row.keys[key]:
                codes[0] = codes[3] = 1
                codes[8] = codes[9] = codes[10] = _shrunk(0.0, 0.0, base_rate)
                codes[7], codes[11], codes[14] = 8, 128, 128
            continue
        wholes, reals = history.wholes[at * WHOLES :], history.reals[at * REALS :]
        gap = (row.time - wholes[TIME]) / 1000
        codes[0], codes[1] = _count_code(reals[ROWS]) if key else 0, _age_code(gap)
        codes[2] = as_code(1.5 + 9.5 * reals[PACE]) if reals[ROWS] > 1 else 0
        codes[3], codes[14] = _count_code(reals[ROWS] - reals[LABELS]), 128
        for measure in range(MEASURES):
            distance = history.amounts[measure] - reals[USUAL + measure]
            if distance == distance:
                codes[4 + measure] = as_code(128.0 + 45.0 * signed_log(distance))
        distance = reals[RECENT] - reals[USUAL]
        if distance == distance:
            codes[6] = as_code(128.0 + 60.0 * signed_log(distance))
        _describe_labels(codes, reals, wholes[PACKED], gap, base_rate)
        if row.classes > 2 and reals[LABELS]:
            row.terms[FIRST_KEY_TERM + key] = 1 + (wholes[PACKED] >> LAST & 0xFFFFF)
        for watch in range(CHANGES if 0 < key <= CHANGING_KEYS else 0):
            place, marks = fields.watched[watch], wholes[MARKS] >> 8 * watch
            if place != NONE and marks & 15:
                mark = _mark(fields.tokens[place])
                change = 1 if mark == marks & 15 else 40 if mark == marks >> 4 & 15 else 120
                row.codes[FIRST_CHANGE + (key - 1) * CHANGES + watch] = change


@inlined()
def _start(history: History, row: Row, key: int) -> int:
    if history.count < history.most:
        at, history.count = history.count, history.count + 1
    else:
        at = _forget_one(history, row.number >> _TICK)
    wholes, reals = history.wholes[at * WHOLES :], history.reals[at * REALS :]
    wholes[KEY], wholes[TIME], wholes[MARKS], wholes[PACKED] = key, row.time, 0, 0
    for real in range(REALS):
        reals[real] = 0.0 if real < RECENT else np.nan
    _link(history, at)
    return at


@inlined()
def _toward(mean: float, value: float, rate: float) -> float:
    return mean if value != value else value if mean != mean else mean + rate * (value + TINY - mean)


@linked
def note_row(history: History, fields: Fields, row: Row) -> None:
    """Count the row that was described last."""
    for key in range(row.key_count):
        if not row.keys[key]:
            continue
        at = history.found[key]
        if at == NONE or history.wholes[at * WHOLES + KEY] != row.keys[key]:
            at = _start(history, row, row.keys[key])
        wholes, reals = history.wholes[at * WHOLES :], history.reals[at * REALS :]
        gap, rows = (row.time - wholes[TIME]) / 1000, reals[ROWS]
        if rows:
            reals[PACE] = _toward(reals[PACE], rough_log2(1.0 + abs(gap)), max(1.0 / rows, 0.2))
        reals[LABEL_AGE] += gap
        reals[RUN_AGE] += gap
        reals[RECENT] = _toward(reals[RECENT], history.amounts[0], max(1.0 / (rows + 1), 0.2))
        for measure in range(MEASURES):
            rate = max(1.0 / (rows + 1), 0.01)
            reals[USUAL + measure] = _toward(reals[USUAL + measure], history.amounts[measure], rate)
        reals[ROWS] = rows + 1
        if rows >= _MOST_COUNT:  # Single precision would stop counting.
            reals[ROWS] -= reals[LABELS] / 2 if reals[LABELS] > 1000 else 1
            reals[LABELS], reals[HITS] = reals[LABELS] / 2, reals[HITS] / 2
        for watch in range(CHANGES if 0 < key <= CHANGING_KEYS else 0):
            place = fields.watched[watch]
            if place != NONE:
                mark, marks = _mark(fields.tokens[place]), wholes[MARKS] >> 8 * watch & 255
                if mark != marks & 15:
                    wholes[MARKS] ^= (marks ^ (marks << 4 & 255 | mark)) << 8 * watch
        wholes[TIME], history.changed[at] = row.time, 1
        wholes[PACKED] = wholes[PACKED] & 2**_TOUCHED - 1 | (row.number >> _TICK & 2**27 - 1) << _TOUCHED


@linked
def note_label(history: History, row: Row, label: int, hit: int) -> None:
    for key in range(row.key_count):
        history.found[key] = _find(history, row.keys[key])
    for key in range(row.key_count):
        at = history.found[key]
        if at == NONE:
            continue
        wholes, reals = history.wholes[at * WHOLES :], history.reals[at * REALS :]
        packed, age = wholes[PACKED], (wholes[TIME] - row.time) / 1000
        reals[LABELS] = labels = reals[LABELS] + 1
        reals[HITS] += hit
        pace = 1.0 if key else 0.125  # The stream has many labels, so it looks further back.
        reals[FAST] = _toward(reals[FAST], hit, max(1.0 / labels, pace / 8))
        reals[SLOW] = _toward(reals[SLOW], hit, max(1.0 / labels, pace / 64))
        if row.chance >= 0.0:
            reals[SURPRISE] = _toward(reals[SURPRISE], hit - row.chance, max(1.0 / (labels + 3), pace / 16))
        hits = packed & 0xFFFF
        if labels == 1 or age <= reals[LABEL_AGE] + 1.0 or hit == hits & 1:
            if labels == 1 or hit != hits & 1:
                reals[RUN_AGE] = age
            reals[LABEL_AGE] = age if labels == 1 else min(age, reals[LABEL_AGE])
            hits = hits << 1 & 0xFFFF | hit
        else:  # A newer row's label came first, and stays the latest.
            hits = (hits & 0x7FFE) << 1 | hit << 1 | hits & 1
        leader, lead = packed >> _LEADER & 255, packed >> _LEAD & 15
        leader = leader if lead else label
        lead = min(lead + 1, 15) if label == leader else lead - 1
        wholes[PACKED] = (
            packed >> _TOUCHED << _TOUCHED | lead << _LEAD | leader << _LEADER | label << LAST | hits
        )
        history.changed[at] = 1
