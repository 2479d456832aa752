"""A message type as Google's library parses it, and as a table that `reader` walks."""

from functools import lru_cache
from typing import Any

import numpy as np
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from goowe.limits import MAX_NAME_BYTES, MAX_NESTING
from goowe.native.jit import kernel
from goowe.records.avro_program import Program
from goowe.records.cells import SPAN_BITS, Bytes, Longs
from goowe.records.framing import BadRecord
from goowe.records.protobuf import reader as op
from goowe.records.protobuf.descriptors import registered_message, unpack_message
from goowe.records.registered import RegisteredSchema
from goowe.values import quote
from goowe.values.envelopes import is_change

_SCALARS = {
    getattr(FieldDescriptor, f"TYPE_{name}"): operation
    for operation, names in {
        op.SIGNED: "INT32 INT64",
        op.UNSIGNED: "UINT32 UINT64",
        op.ZIGZAG: "SINT32 SINT64",
        op.BOOLEAN: "BOOL",
        op.FIXED_32: "FIXED32",
        op.SIGNED_32: "SFIXED32",
        op.FLOAT: "FLOAT",
        op.FIXED_64: "FIXED64",
        op.SIGNED_64: "SFIXED64",
        op.DOUBLE: "DOUBLE",
        op.STRING: "STRING BYTES",
    }.items()
    for name in names.split()
}
_SINGLE_VALUES = {
    "google.protobuf.Timestamp": op.TIMESTAMP,
    "google.protobuf.Duration": op.DURATION,
    "google.type.Date": op.DATE,
    "google.type.TimeOfDay": op.TIME_OF_DAY,
    "confluent.type.Decimal": op.DECIMAL,
}
_WRAPPED = ("", "List", "Double", "Float", "Int32", "Int64", "UInt32", "UInt64", "Bool", "String", "Bytes")
_WRAPPERS = {f"google.protobuf.{kind}Value" for kind in _WRAPPED} | {
    "google.protobuf.Struct",
    "google.type.Decimal",
}
_ITEM_HEAD = 4  # The tag of field 1, and a length of three bytes.


class MessageType:
    def __init__(self, descriptor: Descriptor) -> None:
        self._descriptor, self._class = descriptor, GetMessageClass(descriptor)
        self._batch = _batch_class(descriptor)
        self._programs: dict[bool, Program] = {}
        self.bad_record = (
            f"The value is not a valid Protobuf message {quote(descriptor.full_name)}: it is cut short, is "
            f"of another type, holds text that is not UTF-8, or is nested far more than {MAX_NESTING} deep."
        )

    def program(self, unwraps: bool) -> Program:
        if unwraps not in self._programs:
            self._programs[unwraps] = _Compiler().compile(self._descriptor, unwraps)
        return self._programs[unwraps]

    def to_python(self, body: bytes) -> Any:
        """As Protobuf's own JSON has it."""
        try:
            message = self._class.FromString(body)
            return MessageToDict(
                message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
            )
        except DecodeError, ValueError, TypeError:
            raise BadRecord(self.bad_record) from None

    def normalise(self, text: Bytes, starts: Longs, ends: Longs) -> tuple[Bytes, Longs, Longs]:
        """Each body as the library writes it again, and where that starts (-1 if it is refused) and ends.

        Known fields then come once each and in the order of their numbers, with one member of each oneof.
        The bodies go through the library as the items of one message, so there is no Python for each.
        """
        bounds = np.concatenate([[0], np.cumsum(ends - starts + _ITEM_HEAD)])
        items = np.empty(bounds[-1], np.uint8)
        _write_items(text, starts, ends, items)
        sound, pieces = np.ones(len(starts), np.bool_), []
        ranges = [(0, len(starts))]
        while ranges:
            first, stop = ranges.pop()
            try:
                batch = self._batch.FromString(items[bounds[first] : bounds[stop]].tobytes())
                batch.DiscardUnknownFields()
                pieces.append(batch.SerializePartialToString(deterministic=True))
            except DecodeError:
                if stop - first == 1:
                    sound[first] = False
                else:
                    ranges += [((first + stop) // 2, stop), (first, (first + stop) // 2)]
        written = np.frombuffer(bytearray().join(pieces), np.uint8)
        starts, ends = np.where(sound, 0, -1), np.zeros(len(sound), np.int64)
        _find_items(written, starts, ends)
        return written, starts, ends


@lru_cache(maxsize=256)
def registered_type(schema: RegisteredSchema, indexes: tuple[int, ...]) -> MessageType:
    return MessageType(registered_message(schema, indexes))


@lru_cache(maxsize=8)
def packed_type(packed: str) -> MessageType:
    return MessageType(unpack_message(packed))


def _batch_class(descriptor: Descriptor) -> Any:
    package = f"goowe_batch.{descriptor.full_name}.of"
    file = FileDescriptorProto(name=f"{package}.proto", package=package, dependency=[descriptor.file.name])
    file.message_type.add(name="Batch").field.add(
        name="items",
        number=1,
        label="LABEL_REPEATED",
        type="TYPE_MESSAGE",
        type_name=f".{descriptor.full_name}",
    )
    added = descriptor.file.pool.AddSerializedFile(file.SerializeToString())
    return GetMessageClass(added.message_types_by_name["Batch"])


@kernel(_nrt=False)
def _write_items(text: Bytes, starts: Longs, ends: Longs, items: Bytes) -> None:
    to = 0
    for row in range(len(starts)):
        start, size = starts[row], ends[row] - starts[row]
        items[to], items[to + 1] = 1 << 3 | op.DELIMITED, size & 0x7F | 0x80
        items[to + 2], items[to + 3] = size >> 7 & 0x7F | 0x80, size >> 14
        to += _ITEM_HEAD
        for i in range(size):
            items[np.uint64(to + i)] = text[np.uint64(start + i)]
        to += size


@kernel(_nrt=False)
def _find_items(items: Bytes, starts: Longs, ends: Longs) -> None:
    at = 0
    for row in range(len(starts)):
        if starts[row] == 0:
            starts[row], size = op.varint(items, at + 1, len(items))
            at = ends[row] = starts[row] + size


class _Compiler:
    """Each type is compiled once and shared, so the table is no larger than the schema."""

    def __init__(self) -> None:
        self.rows: list[tuple[int, int, int]] = [(op.PROTOBUF, 0, 0)]
        self.text = bytearray()
        self.named: dict[str, int] = {}
        self.unfilled: list[tuple[int, Descriptor]] = []

    def compile(self, message: Descriptor, unwraps: bool) -> Program:
        fields = message.fields_by_name
        after = fields["after"] if unwraps and is_change(list(fields)) else None
        if after is not None and after.message_type is not None and not after.is_repeated:
            row = self._row(after.number << op.MODE_BITS | op.ROW, self._type(after), op.NAMELESS)
            root = self._row(op.WRAPPER, row, 1)
        else:
            root = self._message(message)
        self.rows[0] = (op.PROTOBUF, root, 0)
        while self.unfilled:
            self._fill(*self.unfilled.pop())
        return Program(np.array(self.rows, np.int64), np.frombuffer(bytes(self.text), np.uint8))

    def _message(self, message: Descriptor) -> int:
        name = message.full_name
        if name not in self.named:
            self.named[name] = self._row(_SINGLE_VALUES.get(name, op.MESSAGE))
            if name not in _SINGLE_VALUES:
                self.unfilled.append((self.named[name], message))
        return self.named[name]

    def _fill(self, row: int, message: Descriptor) -> None:
        is_wrapper, fields = message.full_name in _WRAPPERS, []
        for field in sorted(message.fields, key=lambda field: field.number):
            if field.message_type is not None and field.message_type.GetOptions().map_entry:
                mode, node = op.MAP, self._row(op.ENTRY, *map(self._type, field.message_type.fields))
            else:
                mode = (
                    op.REPEATED if field.is_repeated else op.OPTIONAL if field.has_presence else op.IMPLICIT
                )
                node = self._type(field)
            key = op.NAMELESS if is_wrapper else self._span(field.name)
            fields.append((field.number << op.MODE_BITS | mode, node, key))
        self.rows[row] = (op.WRAPPER if is_wrapper else op.MESSAGE, len(self.rows), len(fields))
        self.rows += fields

    def _type(self, field: FieldDescriptor) -> int:
        if field.type == FieldDescriptor.TYPE_GROUP:
            raise BadRecord(
                f"The Protobuf field {quote(field.full_name)} is a group, which is not supported."
            )
        if field.message_type is not None:
            return self._message(field.message_type)
        if (enum := field.enum_type) is None:
            return self._row(_SCALARS[field.type])
        if enum.full_name == "google.protobuf.NullValue":
            return self._row(op.NULL)
        if enum.full_name not in self.named:
            names = {value.number: value.name for value in reversed(enum.values)}  # An alias yields.
            self.named[enum.full_name] = self._row(op.ENUM, len(self.rows) + 1, len(names))
            self.rows += [(number, 0, self._span(names[number])) for number in sorted(names)]
        return self.named[enum.full_name]

    def _span(self, name: str) -> int:
        if len(name) > MAX_NAME_BYTES:
            raise BadRecord(f"A name in the record's schema is longer than {MAX_NAME_BYTES} bytes.")
        self.text += name.encode()
        return len(self.text) - len(name) << SPAN_BITS | len(name)

    def _row(self, operation: int, first: int = 0, second: int = 0) -> int:
        self.rows.append((operation, first, second))
        return len(self.rows) - 1
