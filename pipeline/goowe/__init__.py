"""Online classification of drifting streams, on Kafka."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from goowe.estimators.classifier import GOOWE, Classifier, GOOWEPlus

__all__ = ["GOOWE", "Classifier", "GOOWEPlus"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that the command line starts without NumPy and Numba.
    if name not in __all__:
        raise AttributeError(f"module 'goowe' has no attribute {name!r}")
    return getattr(import_module("goowe.estimators.classifier"), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *__all__])
