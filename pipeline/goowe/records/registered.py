"""A writer's schema, as a registry or the schemas topic holds it."""

from typing import NamedTuple

AVRO, JSON, PROTOBUF = "AVRO", "JSON", "PROTOBUF"


class RegisteredSchema(NamedTuple):
    text: str  # Avro's stands alone: the types that it refers to are written into it.
    type: str = AVRO
    # Protobuf's imports, direct or not, as (name, text). Each comes after those that it imports.
    references: tuple[tuple[str, str], ...] = ()
