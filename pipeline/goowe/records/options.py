"""How to read a team's own records."""

from collections.abc import Iterable
from dataclasses import dataclass

from goowe.errors import GooweError

STEP_FIELD = "_step"


@dataclass(frozen=True)
class RecordOptions:
    """Fields go by their dotted names. A name in `drop` or `nominal` covers the fields inside it too."""

    key_field: str | None = None
    label_key_field: str | None = None
    label_field: str | None = None
    time_field: str | None = None
    label_time_field: str | None = None
    label_as: str | None = None
    drop: tuple[str, ...] = ()
    nominal: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        # Equal choices compare equal, whatever their order and after a trip through JSON.
        for option in ("drop", "nominal"):
            names = getattr(self, option)
            object.__setattr__(self, option, tuple(sorted({names} if isinstance(names, str) else set(names))))
        if self.label_as is not None and self.label_field is not None:
            raise GooweError("--label-as gives every label one class, so it cannot go with --label-field.")
        if self.label_as == "":
            raise GooweError("--label-as needs the name of a class.")

    def is_feature(self, name: str) -> bool:
        return name not in (STEP_FIELD, self.key_field, self.time_field) and not _within(name, self.drop)

    def is_nominal(self, name: str) -> bool:
        return _within(name, self.nominal)


def _within(name: str, fields: Iterable[str]) -> bool:
    return any(name == field or name.startswith(field + ".") for field in fields)


DEFAULT_OPTIONS = RecordOptions()
