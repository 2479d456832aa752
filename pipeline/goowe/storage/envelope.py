"""What surrounds every stored payload: a mark, the version of its format, and a checksum."""

import hashlib
import struct

from goowe.errors import GooweError

_MAGIC = b"GOOWE\0"
_ENVELOPE = struct.Struct("<6sH32s")


class UnreadableError(GooweError):
    """Stored state that this release must not use. The message reads on from the name of what was read."""


def seal(payload: bytes | memoryview, version: int) -> bytes:
    return _ENVELOPE.pack(_MAGIC, version, hashlib.sha256(payload).digest()) + payload


def unseal(sealed: bytes, newest: int) -> tuple[memoryview, int]:
    """The payload and its version."""
    if len(sealed) < _ENVELOPE.size or not sealed.startswith(_MAGIC):
        raise UnreadableError("is damaged, or was not written by goowe")
    _, version, checksum = _ENVELOPE.unpack_from(sealed)
    if version == 0:
        raise UnreadableError("is damaged: it has no format version")
    if version > newest:
        raise UnreadableError(
            f"has format version {version}, and this release reads up to {newest}: upgrade goowe"
        )
    payload = memoryview(sealed)[_ENVELOPE.size :]
    if hashlib.sha256(payload).digest() != checksum:
        raise UnreadableError("is damaged: its checksum does not match")
    return payload, version
