"""The columns and how records are read."""

from goowe.storage.archive import Arrays


def migrate_model(arrays: Arrays) -> Arrays:
    return arrays
