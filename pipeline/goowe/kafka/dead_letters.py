"""A dead letter as its topic holds it: the refused record, and headers that say why and from where."""

import re
from typing import NamedTuple

from confluent_kafka import Message

from goowe.kafka.cutting import cut_to_fit, size_of
from goowe.kafka.messages import headers_of
from goowe.records.raw import Headers

_PREFIX = "__goowe.errors."
_CAUSE_BYTES = 2000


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
        return len(self.key or b"") + len(self.value or b"") + size_of(self.headers)

    def to_record(self, limit: int) -> tuple[bytes | None, bytes | None, Headers]:
        """The key, value and headers, which together take at most `limit` bytes."""
        facts = {
            "message": self.cause,
            "topic": self.topic,
            "partition": self.partition,
            "offset": self.offset,
        }
        ours = [(_PREFIX + name, _utf8(str(fact), _CAUSE_BYTES)) for name, fact in facts.items()]
        headers: Headers = [(_utf8(name).decode(), text) for name, text in _without_ours(self.headers)]
        key, value, headers, cut = cut_to_fit(self.key, self.value, headers, limit - size_of(ours))
        if parts := ",".join(dict.fromkeys([*self.cut, *cut])):
            ours.append((_PREFIX + "cut", parts.encode()))
        return key, value, [*headers, *ours]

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
