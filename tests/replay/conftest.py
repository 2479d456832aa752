import pytest

from goowe.values import kinds, plain, read_text
from goowe_replay import open_source
from goowe_replay.arrays import NOMINAL


def _meaning(value):
    """A number for whatever spells one, a time included; None for what is missing; else the text."""
    if not isinstance(value := plain(value), str):
        return value
    kind, number, text = read_text(value)
    return None if kind == kinds.MISSING else text if number != number or kind == kinds.CODE else number


def _rows_of(source, **settings):
    found = []
    for rows in open_source(source, **settings).batches():
        declared = {field.name for field in rows.features.schema if field.type == NOMINAL}
        for row, label in zip(rows.features.to_pylist(), rows.labels.to_pylist(), strict=True):
            found.append(
                ({name: row[name] if name in declared else _meaning(row[name]) for name in row}, label)
            )
    return found


@pytest.fixture(scope="session")
def rows_of():
    """All rows of a source, each as what its features mean and its label."""
    return _rows_of


@pytest.fixture(scope="session")
def save(tmp_path_factory):
    """Writes text or bytes to a new file, and gives its path."""

    def save(content, name="data.csv"):
        path = tmp_path_factory.mktemp("files") / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(path)

    return save


@pytest.fixture(scope="session")
def read(save):
    """The rows of a file with this content."""
    return lambda content, name="data.csv", **settings: _rows_of(save(content, name), **settings)
