"""What has become of some fields, in words."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from goowe.features.profile import absence
from goowe.quality.alerts.alert import Alert, FieldProfile, percent, rounded
from goowe.quality.alerts.detectors import WARM_WINDOWS, WINDOW
from goowe.quality.alerts.field_state import (
    FORMS,
    FRACTION,
    GAUGES,
    NEGATIVE,
    OCTAVES,
    TIME,
    WORDS,
    ZERO,
    Profiles,
)
from goowe.values import quote

_MOST_NAMED, _MOST_QUOTED, _MOST_NEWCOMERS = 10, 3, 200
_NOTABLE = 0.05


class Trouble(NamedTuple):
    kind: str
    name: str
    place: int


class _Said(NamedTuple):
    sentence: str
    before: str
    after: str


def _size(octaves: float) -> float:
    return 2 ** min(float(octaves), 1023)


def field_profiles(
    names: Sequence[str], fields: NDArray[Any], alerts: Mapping[str, str]
) -> list[FieldProfile]:
    """Of those that have been through a window."""
    figures = ["windows", "latest", "level"]
    counts = fields[["words", "times", "distinct", "usual_distinct"]].tolist()
    gauges = fields["presence"][figures].tolist(), fields["size"][figures].tolist()
    profiles = []
    for name, (words, times, *values), presence, size in zip(names, counts, *gauges, strict=True):
        kind = "text" if words > 0.5 else "time" if times > 0.5 else "number"
        missing = (round(1 - share, 4) for share in presence[1:])
        sizes = (float(f"{_size(x):.3g}") if size[0] and kind == "number" else None for x in size[1:])
        if presence[0]:
            profiles.append(
                FieldProfile._make([name, kind, *missing, *sizes, *map(round, values), alerts.get(name)])
            )
    return profiles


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
        before, after = (f"around {rounded(_size(octaves))}" for octaves in (level, latest))
        factor, side = rounded(_size(abs(latest - level)), 2), "larger" if latest > level else "smaller"
        sentence = (
            f"The field {name} has changed scale: its numbers were {before}, and are now {after}, about "
            f"{factor} times {side}. Its unit may have changed."
        )
        return _Said(sentence, before, after)
    usual, size = profiles.usual[trouble.place], field["size"]
    shares_then = usual[WORDS:OCTAVES].sum(), usual[TIME], usual[NEGATIVE], usual[ZERO], usual[FRACTION]
    shares_now = field["words"], field["times"], field["negatives"], field["zeros"], field["fractions"]
    before = f"{_form(size['level'], *shares_then)} {_variety(field['usual_distinct'], usual[:FORMS].max())}"
    after = f"{_form(size['latest'], *shares_now)} {_variety(field['distinct'], field['commonest'])}"
    if pair:
        opening = f"The fields {name} and {quote(pair[0].name)} seem to be swapped: {name}"
    else:
        opening = f"The field {name} has changed its values: it"
        if field["novel"] >= _NOTABLE:
            after += f", {percent(field['novel'])} of them new"
        elif field["novel_forms"] >= _NOTABLE:
            after += f", {percent(field['novel_forms'])} of them of another form"
        else:
            after += ", in another mix"
    return _Said(f"{opening} held {before}, and now holds {after}.", before, after)


def _form(octaves: Any, words: Any, times: Any, negatives: Any, zeros: Any, fractions: Any) -> str:
    if times > 0.5 or words > 0.99:
        return "times" if times > 0.5 else "text"
    if zeros > 0.995:
        return "zeros"
    numbers = (
        "negative numbers"
        if negatives > 0.9
        else "numbers"
        if negatives + fractions > 0.01
        else "whole numbers"
    )
    notes = [f"{numbers} around {rounded(_size(octaves))}" if octaves and zeros < 0.8 else numbers]
    if _NOTABLE <= negatives <= 0.9:
        notes.append(f"{percent(negatives)} negative")
    if zeros >= _NOTABLE:
        notes.append(f"{percent(zeros)} zeros")
    if words >= 0.01:
        notes.append(f"{percent(words)} text")
    return ", ".join(notes)


def _variety(distinct: Any, commonest: Any) -> str:
    if commonest > 0.995:
        return "(one value)"
    count = "over 100" if distinct > 100 else f"about {max(2, distinct):.0f}"
    return (
        f"({count} values, the commonest in {percent(commonest)})"
        if commonest > 0.08
        else f"({count} values)"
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
