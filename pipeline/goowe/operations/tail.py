"""Records of our output topics as lines of JSON."""

import base64
import re
from collections.abc import Sequence
from typing import Any

import orjson
from confluent_kafka import Message

from goowe.kafka.dead_letters import Refused
from goowe.kafka.messages import decoded
from goowe.records.framing import BadRecord, SchemaLookup

# JSON escapes the first 32 control characters, but a terminal obeys these too.
_OTHER_CONTROLS = re.compile(rb"\x7f|\xc2[\x80-\x9f]")


def json_lines(kind: str, records: Sequence[Message], schemas: SchemaLookup) -> bytes:
    if kind == "dead-letters":
        bodies = [_dead_letter(record) for record in records]
    else:
        bodies = list(map(_body, records, decoded(records, schemas, kind), strict=True))
    lines = bytearray()
    for record, body in zip(records, bodies, strict=True):
        lines += orjson.dumps(_text("key", record.key()) | body, repr, orjson.OPT_APPEND_NEWLINE)
    return _OTHER_CONTROLS.sub(lambda found: b"\\u%04x" % found[0][-1], lines)


def _body(record: Message, value: Any) -> dict[str, Any]:
    if isinstance(value, BadRecord):
        return {"error": str(value)} | _text("value", record.value())
    return value if isinstance(value, dict) else {"value": value}


def _dead_letter(record: Message) -> dict[str, Any]:
    letter = Refused.from_message(record)
    origin = {
        "error": letter.cause,
        "topic": letter.topic,
        "partition": letter.partition,
        "offset": letter.offset,
    }
    return origin | ({"cut": letter.cut} if letter.cut else {}) | _text("value", record.value())


def _text(name: str, raw: bytes | None) -> dict[str, Any]:
    """Bytes under `name`. If they are not UTF-8, the exact ones go beside it."""
    try:
        return {name: None if raw is None else raw.decode()}
    except UnicodeDecodeError:
        assert raw is not None
        return {name: raw.decode(errors="backslashreplace"), f"{name}_base64": base64.b64encode(raw).decode()}
