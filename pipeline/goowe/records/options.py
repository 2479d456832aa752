"""How to read a team's own records. A model carries these options as its spec."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

from goowe.errors import GooweError
from goowe.values import Selector

# `goowe replay` adds these to its records.
STEP_FIELD, DUE_FIELD, EVENT_TIME_FIELD = "_step", "_due", "_time"
SELECTORS = ("drop", "nominal", "numeric", "id", "text")
_KINDS = SELECTORS[1:]

# How the topics are encoded says nothing of what a model has learned, so a pipeline may change it.
_ENCODINGS = ("features_proto", "labels_proto", "key_format", "envelopes")
_IN_AN_ENVELOPE = ("payload.", "after.", "before.")

# The column of a model's file that stands in for each option.
_COLUMNS = {
    "key_field": "key_column",
    "time_field": "time_column",
    "label_time_field": "label_time_column",
    "label_field": "target",
}


@dataclass(frozen=True)
class RecordOptions:
    """Fields go by their dotted names, and those of `SELECTORS` are the items of a `Selector`.

    `target` and the `_column` options say what the file was like that a model learned from. Live records may
    have those fields, and need not: see docs/records.md.
    """

    key_field: str | None = None
    label_key_field: str | None = None
    label_field: str | None = None
    time_field: str | None = None
    label_time_field: str | None = None
    label_as: str | None = None
    drop: tuple[str, ...] = ()
    nominal: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    due_field: str | None = None
    target: str | None = None
    key_column: str | None = None
    time_column: str | None = None
    label_time_column: str | None = None
    id: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    features_proto: str | None = None  # A Protobuf message and its types, as `pack_message` gives them.
    labels_proto: str | None = None
    key_format: str | None = None  # "bytes", or else Kafka keys join by their decoded value.
    envelopes: str | None = None  # "unwrap" or "keep"; by default as `unwraps` says.

    def __post_init__(self) -> None:
        # Equal choices compare equal, whatever their order and after a trip through JSON.
        for option in SELECTORS:
            names = getattr(self, option)
            object.__setattr__(self, option, tuple(sorted({names} if isinstance(names, str) else set(names))))
        if self.label_as is not None and self.label_field is not None:
            raise GooweError("--label-as gives every label one class, so it cannot go with --label-field.")
        if self.label_as == "":
            raise GooweError("--label-as needs the name of a class.")
        for one, other in ("nominal", "numeric"), ("id", "numeric"), ("text", "numeric"), ("id", "text"):
            if both := sorted(set(getattr(self, one)) & set(getattr(self, other))):
                raise GooweError(f"{both[0]!r} cannot be both {one} and {other}.")

    @cached_property
    def reserved(self) -> frozenset[str]:
        """The fields that have another job than to be features."""
        jobs = (self.key_field, self.time_field, self.label_time_field, self.due_field, self.target)
        columns = (self.key_column, self.time_column, self.label_time_column)
        return frozenset(filter(None, (STEP_FIELD, DUE_FIELD, EVENT_TIME_FIELD, *jobs, *columns)))

    @cached_property
    def _selectors(self) -> dict[str, Selector]:
        return {option: Selector(getattr(self, option)) for option in SELECTORS}

    def unwraps(self, *names: str | None) -> bool:
        """Whether to take a topic's rows out of their envelopes: not if options name fields by them."""
        if self.envelopes:
            return self.envelopes == "unwrap"
        return not any(name.lower().startswith(_IN_AN_ENVELOPE) for name in names if name)

    def is_feature(self, name: str) -> bool:
        return name not in self.reserved and name not in self._selectors["drop"]

    def is_nominal(self, name: str) -> bool:
        named = any(name in self._selectors[option] for option in ("nominal", "id", "text"))
        return named and not self.is_numeric(name)

    def is_id(self, name: str) -> bool:
        return name in self._selectors["id"] and name not in self.text and not self.is_numeric(name)

    def is_text(self, name: str) -> bool:
        return name in self._selectors["text"] and name not in self.id and not self.is_numeric(name)

    def is_numeric(self, name: str) -> bool:
        """Where several selectors cover a field, it is numeric unless another has its very name."""
        return name in self._selectors["numeric"] and name not in (*self.nominal, *self.id, *self.text)

    def over(self, stored: RecordOptions) -> RecordOptions:
        """A model's spec, with these options in place of its own. Lists of fields are united."""
        given: dict[str, Any] = {f.name: getattr(self, f.name) for f in fields(self) if getattr(self, f.name)}
        given["drop"] = self.drop + stored.drop
        declared = {name for kind in _KINDS for name in getattr(self, kind)}
        for kind in _KINDS:
            overruled = set(self.numeric) if kind == "nominal" else declared
            given[kind] = (*getattr(self, kind), *(set(getattr(stored, kind)) - overruled))
        if self.label_as or self.label_field:
            given |= {"label_as": self.label_as, "label_field": self.label_field}
        return replace(stored, **given)

    def encodings_over(self, stored: RecordOptions) -> RecordOptions:
        return replace(stored, **{name: getattr(self, name) for name in _ENCODINGS if getattr(self, name)})

    def differences(self, stored: RecordOptions) -> list[str]:
        """A sentence for each of these options that changes what a model's spec says."""
        merged, said = self.over(stored), []
        for name in (field.name for field in fields(self) if field.name not in _ENCODINGS):
            new, old = getattr(merged, name), getattr(stored, name)
            old = old or (getattr(stored, _COLUMNS[name]) if name in _COLUMNS else old)
            if getattr(self, name) and new != old:
                flag = "--" + name.replace("_", "-")
                made = f"with {flag} {_shown(old)}" if old else f"without {flag}"
                said.append(f"The model was made {made}, and is now given {_shown(getattr(self, name))}.")
        return said


def _shown(value: str | tuple[str, ...]) -> str:
    return value if isinstance(value, str) else ",".join(value)


DEFAULT_OPTIONS = RecordOptions()
