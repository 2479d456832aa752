"""A record that came compressed may be too large for a topic that takes a copy of it."""

from typing import NamedTuple

from goowe.records.raw import Headers

CUT_HEADER = "__goowe.cut"
CUT_KEY_BYTES = 1024
_HEADER_FRAMING = 10
_CUT_ROOM = 64  # For a header that says what was cut.


class Fitted(NamedTuple):
    key: bytes | None
    value: bytes | None
    headers: Headers
    cut: tuple[str, ...]  # Which of "key", "headers" and "value" are not whole.


def size_of(headers: Headers) -> int:
    return sum(len(name.encode()) + len(value or b"") + _HEADER_FRAMING for name, value in headers)


def cut_to_fit(key: bytes | None, value: bytes | None, headers: Headers, room: int) -> Fitted:
    room -= _CUT_ROOM
    if len(key or b"") + len(value or b"") + size_of(headers) <= room:
        return Fitted(key, value, headers, ())
    short_key = key[:CUT_KEY_BYTES] if key and len(key) > room // 4 else key
    room -= len(short_key or b"")
    kept, spare = [], max(room // 4, room - len(value or b""))
    for header in headers:
        if (size := size_of([header])) <= spare:
            kept.append(header)
            room, spare = room - size, spare - size
    short_value = value and value[:room]
    changed = {"key": short_key != key, "headers": len(kept) < len(headers), "value": short_value != value}
    return Fitted(short_key, short_value, kept, tuple(part for part in changed if changed[part]))
