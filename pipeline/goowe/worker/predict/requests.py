"""What a request may hold, and how one is refused."""

import json
from http import HTTPStatus
from typing import Any, NamedTuple

import numpy as np

from goowe.limits import MAX_NESTING, MAX_RECORD_BYTES
from goowe.records.decode import Decoded, Decoder
from goowe.records.raw import RawRecords
from goowe.values import quote

MOST_BODY_BYTES = 1 << 20
MOST_ROWS = 1000
MOST_KEY_BYTES = 1024

_SHAPE = 'Send {"features": {...}} with an optional "key", or a list of such objects.'
_to_json = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode


class Refusal(Exception):
    def __init__(self, status: int, cause: str) -> None:
        super().__init__(cause)
        self.status = status


class NotNow(Refusal):
    """It may well work in a moment."""

    def __init__(self, cause: str) -> None:
        super().__init__(HTTPStatus.SERVICE_UNAVAILABLE, cause)


class Row(NamedTuple):
    place: int  # In its request.
    key: str | None
    features: dict[str, Any]
    value: bytes  # The features, as they would lie on the topic.

    def refusal(self, cause: str) -> Refusal:
        return Refusal(HTTPStatus.UNPROCESSABLE_ENTITY, f"Row {self.place}: {cause}")

    def with_key_in(self, field: str | None) -> Row:
        """Where a pipeline joins on a field, a row that lacks the field gets its key there."""
        if field is None or self.key is None or field in self.features:
            return self
        inner: Any = self.features
        for name in field.split("."):
            inner = inner.get(name) if isinstance(inner, dict) else None
        return self if inner is not None else _row(self.place, self.key, self.features | {field: self.key})


def read_request(body: bytes) -> tuple[list[Row], bool]:
    """The rows, and whether they came as a list."""
    try:
        # Unlike orjson, this keeps long integers whole and takes NaN, as the topic's reader does.
        asked = json.loads(body)
        items = asked if isinstance(asked, list) else [asked]
        if len(items) > MOST_ROWS:
            raise Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"A request may have up to {MOST_ROWS} rows.")
        return [_checked(place, item) for place, item in enumerate(items)], asked is items
    except RecursionError:
        raise Refusal(HTTPStatus.BAD_REQUEST, f"The body is nested more than {MAX_NESTING} deep.") from None
    except ValueError as error:
        raise Refusal(HTTPStatus.BAD_REQUEST, f"The body is not JSON in UTF-8: {error!s:.200}.") from None


def _checked(place: int, item: Any) -> Row:
    if not isinstance(item, dict) or not isinstance(item.get("features"), dict):
        raise Refusal(HTTPStatus.BAD_REQUEST, f'Row {place} has no object "features". {_SHAPE}')
    if unknown := item.keys() - {"features", "key"}:
        raise Refusal(HTTPStatus.BAD_REQUEST, f"Row {place} has the field {quote(min(unknown))}. {_SHAPE}")
    key = item.get("key")
    key = str(key) if type(key) is int else key
    if key is not None and not (
        isinstance(key, str) and 0 < len(key.encode()) <= MOST_KEY_BYTES and "\0" not in key
    ):
        cause = f"a whole number, or text of 1 to {MOST_KEY_BYTES} bytes with no NUL"
        raise Refusal(HTTPStatus.BAD_REQUEST, f"The key of row {place} must be {cause}.")
    return _row(place, key, item["features"])


def _row(place: int, key: str | None, features: dict[str, Any]) -> Row:
    if len(value := _to_json(features).encode()) > MAX_RECORD_BYTES:
        raise Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"Row {place} has over {MAX_RECORD_BYTES} bytes.")
    return Row(place, key, features, value)


def as_records(rows: list[Row], now: int) -> RawRecords:
    keys = [row.key.encode() if row.key else None for row in rows]
    values = [row.value for row in rows]
    return RawRecords(keys, values, [()] * len(rows), np.arange(len(rows)), np.full(len(rows), now))


def decode(rows: list[Row], decoder: Decoder, key_field: str | None, now: int) -> Decoded:
    """The rows as the worker would read them from the topic, where they are stamped `now`."""
    decoded = decoder.features(as_records(rows, now))
    for place, key in enumerate(decoded.keys.to_pylist() if key_field else ()):
        if (given := rows[place].key) is not None and given.encode() != key:
            cause = f"Its key is {quote(given)}, but its field {quote(key_field or '')} holds another."
            decoded.faults.setdefault(place, cause)
    return decoded
