"""What a value means, for files, topics and Python alike. Nothing here needs Numba."""

from goowe.errors import GooweError
from goowe.values.classes import class_name, same_class
from goowe.values.python import BadValue, plain, quote
from goowe.values.reading import Reading, is_blank, is_missing, read_text, time_of
from goowe.values.selectors import Selector, find_column, literal, resolve
from goowe.values.times import epoch_unit

__all__ = [
    "BadValue",
    "GooweError",
    "Reading",
    "Selector",
    "class_name",
    "epoch_unit",
    "find_column",
    "is_blank",
    "is_missing",
    "literal",
    "plain",
    "quote",
    "read_text",
    "resolve",
    "same_class",
    "time_of",
]
