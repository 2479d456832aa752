"""Dead letters, counted by cause."""

import re
from collections import Counter
from collections.abc import Iterable

from goowe.task.inputs import DeadLetter
from goowe.task.summary import CauseCount

_MOST_CAUSES, _LONGEST_CAUSE = 32, 300
_OTHERS = "other causes"
_SIDES = ("features", "labels")
_VALUES = re.compile(r"""(?<!\w)(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\d(?:[\d,.]*\d)?)""")


def cause_kind(cause: str) -> str:
    """The cause without what it quotes from the record, and without numbers."""
    return _VALUES.sub("...", cause)[:_LONGEST_CAUSE]


class Causes:
    def __init__(self, counts: Iterable[CauseCount] = ()) -> None:
        self._counts = Counter({(side, cause): count for side, cause, count in counts})

    def add(self, letters: list[DeadLetter]) -> None:
        for (side, cause), count in Counter((letter.side, letter.cause) for letter in letters).items():
            key = _SIDES[side], cause_kind(cause)
            has_place = key in self._counts or len(self._counts) < _MOST_CAUSES
            self._counts[key if has_place else (_SIDES[side], _OTHERS)] += count

    def commonest(self) -> list[CauseCount]:
        counts = [CauseCount(*key, count) for key, count in self._counts.items()]
        return sorted(counts, key=lambda each: (-each.records, each))
