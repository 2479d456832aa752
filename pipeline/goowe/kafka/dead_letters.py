"""A dead letter as its topic holds it: the refused record, and headers that say why and from where."""

import re
from typing import NamedTuple

from confluent_kafka import Message

from goowe.kafka.messages import headers_of
from goowe.records.raw import Headers

_PREFIX = "__goowe.errors."
_CAUSE_BYTES = 2000
_HEADER_FRAMING = 10
_CUT_ROOM = 64  # For the header that says what was cut.
CUT_KEY_BYTES = 1024


class Refused(NamedTuple):
    key: bytes | None
    value: bytes | None
    headers: Headers  # The record's own.
    cause: str
    topic: str
    partition: int | None  # These two are None only in what another program has written.
    offset: int | None
    cut: tuple[str, ...] = ()  # Which of "key", "headers" and "value" are not whole.

    @property
    def size(self) -> int:
        return len(self.key or b"") + len(self.value or b"") + _size(self.headers)

    def to_record(self, limit: int) -> tuple[bytes | None, bytes | None, Headers]:
        """The key, value and headers, which together take at most `limit` bytes."""
        facts = {
            "message": self.cause,
            "topic": self.topic,
            "partition": self.partition,
            "offset": self.offset,
        }
        ours = [(_PREFIX + name, _utf8(str(fact), _CAUSE_BYTES)) for name, fact in facts.items()]
        headers = [(_utf8(name).decode(), text) for name, text in _without_ours(self.headers)]
        room = limit - _size(ours)
        if self._replace(headers=headers).size <= room:
            return self.key, self.value, headers + ours

        room -= _CUT_ROOM
        key = self.key and self.key[:CUT_KEY_BYTES]
        room -= len(key or b"")
        kept, spare = [], max(room // 4, room - len(self.value or b""))
        for header in headers:
            if (size := _size([header])) <= spare:
                kept.append(header)
                room, spare = room - size, spare - size
        value = self.value and self.value[:room]
        changed = {"key": key != self.key, "headers": kept != headers, "value": value != self.value}
        cut = ",".join(part for part in changed if changed[part])
        return key, value, [*kept, *ours, (_PREFIX + "cut", cut.encode())]

    @classmethod
    def from_message(cls, message: Message) -> Refused:
        headers = headers_of(message)
        named = dict(headers)
        cause, topic, cut, *place = (
            (named.get(_PREFIX + name) or b"").decode(errors="replace")
            for name in ("message", "topic", "cut", "partition", "offset")
        )
        partition, offset = (int(text) if re.fullmatch("[0-9]{1,18}", text) else None for text in place)
        parts = tuple(filter(None, cut.split(",")))
        return cls(
            message.key(), message.value(), _without_ours(headers), cause, topic, partition, offset, parts
        )


def _without_ours(headers: Headers) -> Headers:
    """A record that was copied back by hand has the headers of its earlier refusal."""
    return [header for header in headers if not header[0].startswith(_PREFIX)]


def _utf8(text: str, most: int | None = None) -> bytes:
    return text.encode(errors="replace")[:most].decode(errors="ignore").encode()


def _size(headers: Headers) -> int:
    return sum(len(name.encode()) + len(value or b"") + _HEADER_FRAMING for name, value in headers)
