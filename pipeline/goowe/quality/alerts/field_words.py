"""What has become of some fields, in words."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from goowe.features.profile import absence
from goowe.quality.alerts.alert import Alert, percent, rounded
from goowe.quality.alerts.detectors import WARM_WINDOWS, WINDOW
from goowe.quality.alerts.field_state import FORMS, FRACTION, GAUGES, OCTAVES, TIME, WORDS, Profiles
from goowe.values import quote

_MOST_NAMED, _MOST_QUOTED, _MOST_NEWCOMERS = 10, 3, 200


class Trouble(NamedTuple):
    kind: str
    name: str
    place: int


class _Said(NamedTuple):
    sentence: str
    before: str
    after: str


def size_of(octaves: float) -> float:
    return 2 ** min(float(octaves), 1023)


def field_alert(profiles: Profiles, names: Sequence[str], troubles: list[Trouble]) -> Alert:
    """The gravest trouble comes first. One field of each kind is described, and the others are named."""
    parts = []
    for _, group in groupby(troubles, lambda trouble: trouble.kind):
        first, *others = group
        partner = profiles.fields["partner"][first.place] if first.kind == "fields_swapped" else None
        pair = [each for each in others if profiles.fields["hash"][each.place] == partner]
        said = _describe(profiles, names, first, pair)
        if rest := [quote(each.name) for each in others if each not in pair]:
            more = f" and {len(rest) - _MOST_QUOTED:,} more" if len(rest) > _MOST_QUOTED else ""
            said = said._replace(sentence=f"{said.sentence} Likewise {', '.join(rest[:_MOST_QUOTED])}{more}.")
        parts.append(said)
    gauges = (profiles.fields[each.place][name] for each in troubles[:_MOST_NAMED] for name in GAUGES)
    learned = min(
        (int(each["learned_before"]) for each in gauges if each["open"] or each["streak"]), default=0
    )
    named = [each.name.encode(errors="replace").decode() for each in troubles[:_MOST_NAMED]]
    message = " ".join(part.sentence for part in parts)
    return Alert(troubles[0].kind, named, message, parts[0].before, parts[0].after, learned)


def _describe(profiles: Profiles, names: Sequence[str], trouble: Trouble, pair: list[Trouble]) -> _Said:
    field, name = profiles.fields[trouble.place], quote(trouble.name)
    shares = field["presence"]["level"], field["presence"]["latest"]
    if trouble.kind == "field_new":
        before, after = (f"in {percent(share)} of rows" for share in shares)
        return _Said(f"The field {name} has appeared: it was {before}, and is now {after}.", before, after)
    if trouble.kind == "field_missing":
        before, after = (f"null or absent in {percent(1 - share)} of rows" for share in shares)
        ending = _successor(profiles, names, trouble.place)
        return _Said(
            f"The field {name} is {after}, against {percent(1 - shares[0])} before{ending}", before, after
        )
    if trouble.kind == "field_scale":
        level, latest = field["size"]["level"], field["size"]["latest"]
        before, after = (f"around {rounded(size_of(octaves))}" for octaves in (level, latest))
        factor, side = rounded(size_of(abs(latest - level)), 2), "larger" if latest > level else "smaller"
        sentence = (
            f"The field {name} has changed scale: its numbers were {before}, and are now {after}, about "
            f"{factor} times {side}. Its unit may have changed."
        )
        return _Said(sentence, before, after)
    usual = profiles.usual[trouble.place]
    words, commonest = usual[WORDS:OCTAVES].sum(), usual[:FORMS].max()
    before = _contents(
        words, usual[TIME], usual[FRACTION], field["size"]["level"], field["usual_distinct"], commonest
    )
    after = _contents(
        *(field[part] for part in ("words", "times", "fractions")),
        field["size"]["latest"],
        field["distinct"],
        field["commonest"],
    )
    if pair:
        opening = f"The fields {name} and {quote(pair[0].name)} seem to be swapped: {name}"
    else:
        opening = f"The field {name} has changed its values: it"
        after += f", {percent(field['novel'])} of them new" if field["novel"] >= 0.05 else ""
    return _Said(f"{opening} held {before}, and now holds {after}.", before, after)


def _contents(words: Any, times: Any, fractions: Any, octaves: Any, distinct: Any, commonest: Any) -> str:
    if times > 0.5:
        return "times"
    numbers = "numbers" if fractions > 0.01 else "whole numbers"
    if octaves:
        numbers += f" around {rounded(size_of(octaves))}"
    form = "text" if words > 0.99 else numbers if words < 0.01 else f"numbers and {percent(words)} text"
    if commonest > 0.995:
        return f"{form} (one value)"
    count = "over 100" if distinct > 100 else f"about {max(2, distinct):.0f}"
    return f"{form} ({count} values" + (
        f", the commonest in {percent(commonest)})" if commonest > 0.08 else ")"
    )


def _successor(profiles: Profiles, names: Sequence[str], place: int) -> str:
    """The end of a sentence about a missing field, with a guess at its new name: by name, or by values."""
    fields, usual = profiles.fields[: len(names)], profiles.usual
    gauges, ages = fields["presence"], profiles.now["count"] - fields["born"]
    rising = (gauges["latest"] > gauges["level"]) & (gauges["open"] + gauges["streak"] > 0)
    new = np.flatnonzero(rising & (ages < 2 * WARM_WINDOWS * WINDOW))[:_MOST_NEWCOMERS]
    ending = absence(names[place], tuple(names[at] for at in new.tolist()))
    if ending == "." and len(new):
        overlap = np.sqrt(usual[new] * usual[place]).sum(axis=1) / max(usual[place].sum(), 1e-9)
        if overlap.max() > 0.7:
            return f"; {quote(names[new[overlap.argmax()]])} may be its new name."
    return ending
