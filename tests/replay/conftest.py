import pytest

from goowe_replay import open_source


def _rows_of(source, **settings):
    return [
        (features, label)
        for rows in open_source(source, **settings).batches()
        for features, label in zip(rows.features.to_pylist(), rows.labels.to_pylist(), strict=True)
    ]


@pytest.fixture(scope="session")
def rows_of():
    """All rows of a source, each as its features and its label."""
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
