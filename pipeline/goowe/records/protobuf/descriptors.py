"""Message types, from a registry's schema or a user's file."""

import subprocess
import sys
import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from google.protobuf.descriptor import Descriptor, FileDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError

from goowe.errors import GooweError
from goowe.records.framing import BadRecord
from goowe.records.registered import RegisteredSchema
from goowe.values import quote

Files = dict[str, FileDescriptorProto]  # By name. Each comes after those that it imports.

# A schema may import these, and the registry does not list them among its references.
_BUILT_IN = {
    "google.protobuf": "any api descriptor duration empty field_mask struct timestamp type wrappers",
    "google.type": "calendar_period color date datetime dayofweek decimal expr fraction interval latlng "
    "localized_text money month phone_number postal_address quaternion timeofday",
    "confluent_kafka.schema_registry.confluent": "meta type.decimal type.variant types.decimal",
}
_ROOT = "goowe-schema.proto"
_INVALID = (TypeError, ValueError, KeyError, DecodeError)


def registered_message(schema: RegisteredSchema, indexes: Sequence[int]) -> Descriptor:
    """`indexes` lead from the top of the schema's file, through nested types, to the message."""
    loaded = _load(schema)
    if isinstance(loaded, str):
        raise BadRecord(loaded)
    root, pool = loaded
    names, choices = [root.package] if root.package else [], root.message_type
    for index in indexes:
        if not 0 <= index < len(choices):
            raise BadRecord(f"The record's Protobuf schema has no message at the indexes {indexes[:16]}.")
        names.append(choices[index].name)
        choices = choices[index].nested_type
    return pool.FindMessageTypeByName(".".join(names))


@lru_cache(maxsize=256)
def _load(schema: RegisteredSchema) -> tuple[FileDescriptorProto, DescriptorPool] | str:
    """The schema's file and its types, or why it is not valid, which is as costly to find out."""
    files = dict(_built_in())
    try:
        for name, text in (*schema.references, (_ROOT, schema.text)):
            if name not in files:
                files[name] = _file_of_text(text, files)
                files[name].name = name
        return files[_ROOT], _pool(_needed(_ROOT, files, {}).values())
    except _INVALID as error:
        return f"The record's schema is not valid Protobuf ({' '.join(str(error).split())[:200]})."


def _file_of_text(text: str, known: Files) -> FileDescriptorProto:
    """Registries serve the source of a .proto file, or the Base64 of its descriptor."""
    if ";" not in text and "{" not in text:
        return FileDescriptorProto.FromString(b64decode(text))
    with TemporaryDirectory() as folder:
        source = Path(folder, _ROOT)
        source.write_text(text, encoding="utf-8")
        return _compile(source, known)[_ROOT]


def _compile(source: Path, known: Files) -> Files:
    """Run Google's compiler, which finds imports among `known` and in the source's folder."""
    with TemporaryDirectory() as folder:
        given, made = Path(folder, "given"), Path(folder, "made")
        given.write_bytes(FileDescriptorSet(file=known.values()).SerializeToString())
        options = [f"--descriptor_set_in={given}", f"--descriptor_set_out={made}", "--include_imports", "-I."]
        script = "import sys, grpc_tools.protoc as protoc; sys.exit(protoc.main(sys.argv))"
        command = [sys.executable, "-P", "-c", script, *options, f"./{source.name}"]
        done = subprocess.run(command, cwd=source.parent, capture_output=True, start_new_session=True)
        said = done.stderr.decode(errors="replace")
        if done.returncode == 1 and "Traceback" not in said:
            raise ValueError(said.replace(f"{_ROOT}:", "line "))
        if done.returncode:  # No record is at fault.
            raise GooweError(f"The Protobuf compiler failed with status {done.returncode}: {said[-300:]}")
        return {file.name: file for file in FileDescriptorSet.FromString(made.read_bytes()).file}


def pack_message(path: Path, message: str) -> str:
    """A message's name and all its types, as one text that a model's spec can keep."""
    try:
        if path.suffix == ".proto":
            path.stat()
            own = _compile(path, _built_in())
        else:
            own = {file.name: file for file in FileDescriptorSet.FromString(path.read_bytes()).file}
        files = _built_in() | own
        homes = {
            f"{file.package}.{name}".lstrip("."): file.name
            for file in own.values()
            if file.name not in _built_in() or message.startswith(f"{file.package}.")
            for name in _message_names(file.message_type)
        }
        matches = [name for name in homes if message in ("", name) or name.endswith(f".{message}")]
        if message not in homes and len(matches) != 1:
            choices = ", ".join((matches or list(homes))[:20]) or "none"
            raise GooweError(f"Name one of the messages in {path}, as FILE:MESSAGE. It has: {choices}.")
        message = message if message in homes else matches[0]
        needed = FileDescriptorSet(file=_needed(homes[message], files, {}).values())
        for file in needed.file:
            file.ClearField("source_code_info")
        _pool(needed.file)
    except OSError as error:
        raise GooweError(f"Cannot read {path}: {error.strerror}.") from None
    except _INVALID as error:
        raise GooweError(
            f"Cannot use {path} ({' '.join(str(error).split())[:300]}). Give a .proto file, or what "
            "`protoc --include_imports --descriptor_set_out=FILE` writes."
        ) from None
    return f"{message}:{b64encode(zlib.compress(needed.SerializeToString(deterministic=True))).decode()}"


def unpack_message(packed: str) -> Descriptor:
    message, _, files = packed.partition(":")
    try:
        found = FileDescriptorSet.FromString(zlib.decompressobj().decompress(b64decode(files), 1 << 26))
        return _pool(found.file).FindMessageTypeByName(message)
    except (*_INVALID, zlib.error):
        raise GooweError(f"The stored descriptor of the message {quote(message)} is damaged.") from None


def _message_names(messages: Iterable) -> Iterable[str]:
    for message in messages:
        if not message.options.map_entry:
            yield message.name
            yield from (f"{message.name}.{inner}" for inner in _message_names(message.nested_type))


def _needed(name: str, files: Files, found: Files, importers: tuple[str, ...] = ()) -> Files:
    if name not in files or name in importers:
        raise ValueError(f"the import {quote(name)} is {'circular' if name in files else 'missing'}")
    if name not in found:
        for imported in files[name].dependency:
            _needed(imported, files, found, (*importers, name))
        found[name] = files[name]
    return found


def _pool(files: Iterable[FileDescriptorProto]) -> DescriptorPool:
    pool = DescriptorPool()
    for file in files:
        pool.AddSerializedFile(file.SerializeToString())
    return pool


@cache
def _built_in() -> Files:
    files: Files = {}

    def add(file: FileDescriptor) -> None:
        for imported in file.dependencies:
            add(imported)
        files.setdefault(file.name, FileDescriptorProto.FromString(file.serialized_pb))

    for package, modules in _BUILT_IN.items():
        for module in modules.split():
            add(import_module(f"{package}.{module}_pb2").DESCRIPTOR)
    return files
