"""An alert, and the profiles that alerts are raised from. docs/alerts.md describes each field."""

from typing import Literal, NamedTuple

KINDS = {
    "field_missing": "A field is null or absent",
    "field_new": "A field has appeared",
    "field_scale": "A field has changed scale",
    "field_values": "A field has changed its values",
    "fields_swapped": "Two fields are swapped",
    "scores": "The scores have shifted",
    "class_shares": "The labels' class shares have shifted",
    "labels_contradict": "Labels contradict a confident model",
    "label_rate": "The labels' rate has changed",
    "labels_stopped": "Labels have stopped",
    "labels_unjoined": "Labels find no row",
    "dead_letters": "Records are becoming dead letters",
    "input_stopped": "Labels have stopped, and so have rows",
    "state_not_trimmed": "Old checkpoints cannot be deleted",
}

State = Literal["open", "ended", "accepted"]


class Alert(NamedTuple):
    kind: str
    fields: list[str]
    message: str
    before: str
    after: str
    learned_before: int  # The count of labels learned when all was last seen to be well.
    time: int = 0  # When it was raised, in milliseconds of the stream's time.
    rows: int = 0
    state: State = "open"
    cleared_time: int | None = None


class Raised(NamedTuple):
    arrival: int  # The record's place in its step.
    alert: Alert


class Cleared(NamedTuple):
    arrival: int
    kind: str
    fields: list[str]
    state: State = "ended"


Change = Raised | Cleared


class FieldProfile(NamedTuple):
    """Each figure is given for the latest window of values, and as it usually is."""

    name: str
    kind: str  # "number", "text" or "time".
    missing: float
    usual_missing: float
    size: float | None  # The geometric mean of the numbers other than 0, without their signs.
    usual_size: float | None
    values: int  # Roughly how many different ones a window has.
    usual_values: int
    alert: str | None


class ClassProfile(NamedTuple):
    name: str
    score: float | None  # Its mean probability.
    usual_score: float | None
    share: float | None  # Of the labels.
    usual_share: float | None


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.095 or share < 0.00005 else f"{100 * share:.2g}%"


def rounded(number: float, digits: int = 3) -> str:
    short = float(f"{number:.{digits}g}")
    return f"{short:,.0f}" if 100 <= short < 1e15 else f"{short:g}"


def duration(milliseconds: float) -> str:
    for unit, size in ("days", 86_400_000), ("hours", 3_600_000), ("minutes", 60_000), ("seconds", 1000):
        if milliseconds >= 2 * size:
            return f"{rounded(milliseconds / size, 2)} {unit}"
    return f"{milliseconds:,.0f} ms"
