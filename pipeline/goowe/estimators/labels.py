"""Python labels and the classes that they name."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from goowe.estimators.tables import InputError
from goowe.limits import MAX_CLASSES
from goowe.model.model import Model
from goowe.records.options import RecordOptions
from goowe.storage.archive import Arrays, from_json_array, json_array
from goowe.storage.arrays import Interlude
from goowe.values import BadValue, class_name, plain, same_class


class LabelledModel(Model):
    """A model that keeps each class as the caller first gave it, so that 1 comes back as a number."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.labels: dict[str, Any] = {}

    def to_arrays(self, make_way: Interlude = lambda: None) -> Arrays:
        labels = {text: label for text, label in self.labels.items() if isinstance(label, int | float)}
        return super().to_arrays(make_way) | {"labels": json_array(labels)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], options: RecordOptions | None = None) -> Model:
        model = super().from_arrays(arrays, options)
        assert isinstance(model, LabelledModel)
        model.labels = {text: text for text in model.classes}
        if "labels" in arrays:
            model.labels |= from_json_array(arrays["labels"])
        return model


def classes_of(labels: list[Any], what: str, known: Collection[str]) -> tuple[list[str], dict[str, Any]]:
    """Each label's class, and each class's first label."""
    seen: dict[tuple[type, Any], str] = {}
    texts: list[str] = []
    first: dict[str, Any] = {}
    for label in labels:
        try:
            if isinstance(label, list | dict | np.ndarray) or (type(label), label) not in seen:
                text = same_class(class_name(label), [*known, *first][: MAX_CLASSES + 1])
                seen[type(label), label] = text
                first.setdefault(text, plain(label) if isinstance(label, np.generic) else label)
        except BadValue as fault:
            raise InputError(f"{what} {len(texts)}: {fault}") from None
        texts.append(seen[type(label), label])
        if len(first) > MAX_CLASSES:
            break
    return texts, first
