"""Records of our output topics as lines of JSON."""

import base64
import re
from collections.abc import Sequence
from typing import Any

import orjson
from confluent_kafka import Message

from goowe.kafka.messages import decoded, headers_of
from goowe.records.framing import BadRecord, SchemaLookup

_ERRORS = "__goowe.errors."
# JSON escapes the first 32 control characters, but a terminal obeys these too.
_OTHER_CONTROLS = re.compile(rb"\x7f|\xc2[\x80-\x9f]")


def json_lines(kind: str, records: Sequence[Message], schemas: SchemaLookup) -> bytes:
    if kind == "dead-letters":
        bodies = [_dead_letter(record) for record in records]
    else:
        bodies = list(map(_body, records, decoded(records, schemas, kind)))
    lines = bytearray()
    for record, body in zip(records, bodies, strict=True):
        lines += orjson.dumps(_text("key", record.key()) | body, repr, orjson.OPT_APPEND_NEWLINE)
    return _OTHER_CONTROLS.sub(lambda found: b"\\u%04x" % found[0][-1], lines)


def _body(record: Message, value: Any) -> dict[str, Any]:
    if isinstance(value, BadRecord):
        return {"error": str(value)} | _text("value", record.value())
    return value if isinstance(value, dict) else {"value": value}


def _dead_letter(record: Message) -> dict[str, Any]:
    headers: dict[str, Any] = dict(headers_of(record))
    cause, topic, *place = (
        (headers.get(_ERRORS + name) or b"").decode(errors="replace")
        for name in ("message", "topic", "partition", "offset")
    )
    partition, offset = (int(number) if re.fullmatch("[0-9]{1,18}", number) else None for number in place)
    origin = {"error": cause, "topic": topic, "partition": partition, "offset": offset}
    return origin | _text("value", record.value())


def _text(name: str, raw: bytes | None) -> dict[str, Any]:
    """Bytes under `name`. If they are not UTF-8, the exact ones go beside it."""
    try:
        return {name: None if raw is None else raw.decode()}
    except UnicodeDecodeError:
        assert raw is not None
        return {name: raw.decode(errors="backslashreplace"), f"{name}_base64": base64.b64encode(raw).decode()}
