"""An id's history in words. Times and amounts are read back from the row's codes, so they are rough."""

import math
from collections.abc import Sequence

from goowe.learners.plus.events import history
from goowe.learners.plus.events.fields import NONE
from goowe.learners.plus.events.row import CHANGES, FIRST_CHANGE, FIRST_KEY_CODE, KEY_CODES
from goowe.learners.plus.events.steps import TierState
from goowe.learners.plus.explaining import shapley
from goowe.learners.raw import TIME

_FEW_LABELS, _KEPT_LABELS = 5, 16
_UNITS = ("days", 86_400), ("hours", 3600), ("minutes", 60), ("seconds", 1)


class Phrases:
    """For the row that was served last. `names` are the columns', and `label` is the class explained."""

    def __init__(
        self, tier: TierState, names: Sequence[str], classes: Sequence[str], label: int, has_time: bool
    ) -> None:
        self._tier, self._names, self._classes, self._label = tier, names, classes, label
        self._has_time = has_time

    def of(self, place: int, aspect: int, sign: float) -> str | None:
        key, kind = divmod(aspect, shapley.ASPECTS)
        places = [each for each in self._tier.fields.key_places[key].tolist() if each != NONE]
        codes = self._tier.row.codes[FIRST_KEY_CODE + key * KEY_CODES :][:KEY_CODES].tolist()
        if not key:
            return self._amount(place, codes, "") if place in self._tier.fields.measures.tolist() else None
        if not places or not self._tier.row.keys[key]:
            return None
        others = " and ".join(self._name(each) for each in places if each != place)
        if kind == shapley.AMOUNT:
            return self._amount(place, codes, others)
        if kind == shapley.CHANGE:
            return self._change(key, place, others)
        said: str | None
        if kind == shapley.LABELS:
            said = self._labels(key, sign)
        else:
            said = self._activity(codes) if kind == shapley.ACTIVITY else self._recent_amounts(codes)
        return f"with this {others}, {said}" if said and others else said

    def _name(self, place: int) -> str:
        return self._names[self._tier.fields.column[place]]

    def _labels(self, key: int, sign: float) -> str:
        tier, at = self._tier, self._tier.history.found[key]
        if at == NONE or not (count := int(tier.history.reals[at, history.LABELS])):
            return "it has no labels yet"
        packed, slots = int(tier.history.wholes[at, history.PACKED]), tier.slot_of.tolist()
        name, slot = self._classes[self._label], slots[self._label]
        bits, total = packed & 2**_KEPT_LABELS - 1, int(tier.history.reals[at, history.HITS])
        if slot == tier.usual:
            bits, total = bits ^ 2**_KEPT_LABELS - 1, count - total
        elif len(slots) > 2:  # Only the last label is kept by its class.
            latest = packed >> history.LAST & 255
            return (
                f"its last label was {self._classes[slots.index(latest)] if latest in slots else 'another'}"
            )
        if count == 1:
            return f"its one label was {'' if total else 'not '}{name}"
        spans = min(count, _FEW_LABELS), min(count, _KEPT_LABELS)
        counts = [((bits & 2**span - 1).bit_count(), span, "last ") for span in spans] + [(total, count, "")]
        # The stretch of its labels that speaks most for the effect.
        matching, span, last = max(counts, key=lambda each: sign * each[0] / each[1])
        return (
            f"{matching or 'none'} of its {last}{span:,} labels {'was' if matching == 1 else 'were'} {name}"
        )

    def _activity(self, codes: list[int]) -> str:
        if not codes[shapley.GAP_CODE]:
            return "it has not been seen before"
        rows = max(round(_unlog((codes[shapley.ROWS_CODE] - 1) / 12.5)), 1)
        seen = f"it has been seen {'once' if rows == 1 else f'{_roughly(rows)} times'}"
        gap = _unlog((codes[shapley.GAP_CODE] - 1) / 9.5)
        if not self._has_time:
            return f"{seen}, last {_roughly(max(round(gap), 1))} rows before"
        unit, length = next((each for each in _UNITS if gap >= 1.5 * each[1]), ("", 0))
        return f"{seen}, last {f'about {round(gap / length)} {unit}' if unit else 'a moment'} before"

    def _amount(self, place: int, codes: list[int], of: str) -> str | None:
        measure = self._tier.fields.measures.tolist().index(place)
        code, own = codes[shapley.FIRST_AMOUNT_CODE + measure], self._tier.history.amounts[measure]
        if not 1 < code < 255 or not own or self._tier.fields.kinds[place] == TIME:
            return None
        number = self._tier.fields.numbers[place]
        usual = number * _unlog(own - _unlog((code - 127.5) / 45)) / _unlog(own)
        said = f"{number:,.10g}, where about {float(f'{usual:.2g}'):,.10g} is usual"
        return f"{said} for this {of}" if of else said

    def _recent_amounts(self, codes: list[int]) -> str | None:
        if (place := self._tier.fields.measures[0]) == NONE or not codes[shapley.RECENT_CODE]:
            return None
        way = "higher" if codes[shapley.RECENT_CODE] >= 128 else "lower"
        return f"its {self._name(place)} has lately been {way} than is usual for it"

    def _change(self, key: int, place: int, of: str) -> str | None:
        watch = self._tier.fields.watched.tolist().index(place)
        same = self._tier.row.codes[FIRST_CHANGE + (key - 1) * CHANGES + watch] == 1
        return f"{'the same as' if same else 'other than'} in the last row of this {of}" if of else None


def _unlog(size: float) -> float:
    """The reverse of `signed_log`."""
    part, whole = math.modf(abs(size))
    return math.copysign(2**whole * (1 + part) - 1, size)


def _roughly(count: int) -> str:
    return str(count) if count < 12 else f"about {float(f'{count:.2g}'):,.0f}"
