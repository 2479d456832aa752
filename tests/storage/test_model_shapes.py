"""A checksum does not vouch for a file's arrays. test_invariants.py edits every array of every learner."""

from pathlib import Path

import numpy as np
import pytest

from goowe.errors import GooweError
from goowe.model.model import Model
from goowe.storage.formats import MODEL

MODELS = sorted((Path(__file__).parents[1] / "fixtures").glob("version-*/models/*.model"))


@pytest.mark.parametrize("stored", MODELS, ids=lambda path: path.stem)
def test_a_model_file_with_an_edited_shape_and_a_fresh_checksum_is_refused(stored, tmp_path):
    arrays, path = MODEL.read(stored.read_bytes()), tmp_path / "edited.model"
    largest = max(
        (name for name in arrays if name.startswith("learner/")), key=lambda name: arrays[name].size
    )
    for edit in {largest: arrays[largest][:-1]}, {"learner/classes": np.array(200)}:
        path.write_bytes(MODEL.write(arrays | edit))
        with pytest.raises(GooweError, match="missing or unsound"):
            Model.load(path)
