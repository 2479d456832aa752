"""The effects of the event tier's members together, by column."""

import re
from collections.abc import Sequence
from itertools import accumulate
from textwrap import shorten
from weakref import WeakKeyDictionary

import numpy as np

from goowe.learners.effects import Effects, Floats
from goowe.learners.plus.events.fields import NONE
from goowe.learners.plus.events.row import FIRST_TIER, HOUR
from goowe.learners.plus.events.steps import TierState, take_steps
from goowe.learners.plus.events.text import LONGEST
from goowe.learners.plus.explaining.phrases import Phrases
from goowe.learners.plus.explaining.shapley import Shapley, leading_aspect, weigh_fields
from goowe.learners.plus.explaining.words import Words, weigh_texts, weigh_words
from goowe.learners.raw import SPAN_BITS, RawRows
from goowe.native.structs import linked

_WITHOUT_SPACES = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
_WORD = re.compile(f"[{_WITHOUT_SPACES}]{{1,2}}|[^\\s{_WITHOUT_SPACES}]{{1,40}}")
_PUNCTUATION = ".,;:!?\"'()[]{}<>。、，"  # noqa: RUF001
_MOST_WORDS, _QUOTED = 3, 60
_LEAST_SHARE = 0.25  # Of a field's effect, for its words to be named; and of the leading word's, for another.
_SCRATCH = WeakKeyDictionary[TierState, tuple[Shapley, Words]]()


@linked
def take_step(tier: TierState, raw: RawRows, step: int) -> None:
    take_steps(tier, raw, step, step + 1, 2**62)


class TierEffects(Effects):
    """Of the row that was served last, until the tier takes its next step."""

    def __init__(self, tier: TierState, raw: RawRows) -> None:
        if tier not in _SCRATCH:
            _SCRATCH[tier] = Shapley(), Words()
        self._tier, self._raw, (self._shapley, self._words) = tier, raw, _SCRATCH[tier]

    def weigh(self, row: int, label: int, weights: Floats) -> float:
        """Find the effects. Returns the weight of the first tier, whose own are not among them."""
        tier, shapley, self._label = self._tier, self._shapley, label
        shapley.weights[:] = 0.0
        shapley.slot, shapley.weights[tier.slot_of] = tier.slot_of[label], weights
        self.values, self._spans = np.zeros(tier.features + 1), np.zeros(tier.features, np.int64)
        if tier.row.word_count or tier.row.letter_count:
            weigh_texts(self._words, tier, self._raw, row, shapley.weights, self.values, self._spans)
        self._of_words = self.values.copy()
        weigh_fields(shapley, tier, self.values)
        return float(tier.blend.weights[FIRST_TIER])

    def phrase(self, column: int, names: Sequence[str], classes: Sequence[str]) -> str | None:
        tier, effect, span = self._tier, self.values.item(column), self._spans.item(column)
        sign, text = 1.0 if effect > 0 else -1.0, ""
        if span > 0:
            start, length = span >> SPAN_BITS, min(span & 2**SPAN_BITS - 1, LONGEST)
            text = self._raw.text[start : start + length].tobytes().decode(errors="ignore")
            if self._of_words[column] / effect > _LEAST_SHARE and (words := self._leading_words(text, sign)):
                return f"the word{'s' * (len(words) > 1)} " + ", ".join(f'"{word}"' for word in words)
        if (place := tier.place_of.item(column)) == NONE:
            return None
        phrases = Phrases(tier, names, classes, self._label, has_time=bool(tier.row.codes[HOUR]))
        said = phrases.of(place, leading_aspect(self._shapley, tier, place, sign), sign)
        # A text that counted as a whole, and not for some of its words, is quoted.
        return f'"{shorten(text, _QUOTED, placeholder="...")}"; {said}' if text and said else said

    def _leading_words(self, text: str, sign: float) -> list[str]:
        """In the order of the text."""
        stripped = (word.strip(_PUNCTUATION) for word in _WORD.findall(text))
        if not (words := list({word.lower(): word for word in stripped if word}.values())):
            return []
        encoded, added = [word.encode() for word in words], np.empty(len(words))
        ends = np.array(list(accumulate(map(len, encoded))))
        weigh_words(self._words, self._tier, np.frombuffer(bytearray().join(encoded), np.uint8), ends, added)
        moved = [sign * each for each in added.tolist()]
        leading = sorted(range(len(words)), key=moved.__getitem__, reverse=True)[:_MOST_WORDS]
        return [words[at] for at in sorted(leading) if moved[at] > max(_LEAST_SHARE * moved[leading[0]], 0)]
