"""The headers and values of consumed messages."""

import gc
from collections.abc import Sequence
from operator import methodcaller
from typing import Any

from confluent_kafka import Message

from goowe.records.framing import SchemaLookup
from goowe.records.raw import Headers
from goowe.records.read import read_values

UNREADABLE_NAME = "\ufffd"
# For such a name confluent-kafka returns a result and sets an error too. Once Python has specialised a plain
# call it no longer looks for that, and the error would surface at some later record.
_checked_headers = methodcaller("headers")


def headers_of(message: Message) -> Headers:
    """`message.headers()`, with `UNREADABLE_NAME` for each name that is not UTF-8."""
    try:
        pairs: Any = _checked_headers(message)
    except SystemError, UnicodeDecodeError:
        # confluent-kafka keeps a list in which such a name is a null pointer. To touch it would crash the
        # process, and only the collector's view of a tuple passes over it.
        broken: Any = message.headers()
        pairs = [pair if len(gc.get_referents(pair)) == 2 else (UNREADABLE_NAME, pair[1]) for pair in broken]
        message.set_headers(pairs)
    return pairs or ()


def decoded(records: Sequence[Message], schemas: SchemaLookup, kind: str | None = None) -> list[Any]:
    """Each value as plain Python, or the `BadRecord` that says why it cannot be read."""
    return read_values([record.value() for record in records], list(map(headers_of, records)), schemas, kind)
