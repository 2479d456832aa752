"""The learners' arrays and settings."""

from goowe.storage.archive import Arrays


def migrate_model(arrays: Arrays) -> Arrays:
    return arrays
