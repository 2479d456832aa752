import io
import json
import pickle

import numpy as np
import pyarrow as pa
import pytest

from goowe.errors import GooweError
from goowe.storage.envelope import seal
from goowe.storage.formats import MODEL, Format


def text_format(*migrations):
    return Format(lambda value: json.dumps(value).encode(), lambda raw: json.loads(bytes(raw)), migrations)


TO_2 = [lambda text: text + " a", lambda text: text + " b"]
TO_3 = [lambda text: text + " c"]


def test_a_payload_goes_through_the_migrations_since_its_version_in_turn():
    versions = [text_format(), text_format(TO_2), text_format(TO_2, TO_3)]
    assert [versions[-1].read(version.write("x")) for version in versions] == ["x a b c", "x c", "x"]


def test_a_newer_format_asks_for_an_upgrade():
    with pytest.raises(GooweError, match=r"version 3, and this release reads up to 2: upgrade goowe"):
        text_format(TO_2).read(text_format(TO_2, TO_3).write("x"))


def test_a_payload_that_a_migration_cannot_take_is_damaged():
    with pytest.raises(GooweError, match="damaged"):
        text_format(TO_2).read(text_format().write(None))


def test_pickled_arrays_are_never_loaded(monkeypatch):
    plain = io.BytesIO()
    np.savez(plain, a=np.array([{}], object))
    monkeypatch.setattr(pickle, "load", lambda *_, **__: pytest.fail("unpickled"))
    with pytest.raises(GooweError, match="damaged"):
        MODEL.read(seal(pa.compress(plain.getvalue(), "zstd", asbytes=True), MODEL.version))
