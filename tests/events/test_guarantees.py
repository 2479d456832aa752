"""What holds of the event tier whatever it has learned: no leak, any cut, exact state."""

from itertools import pairwise

import numpy as np
import pytest

from goowe import Classifier
from goowe.estimators.pipeline import Label, Pipeline, Row
from goowe.model.model import Model
from goowe.storage.formats import MODEL, SEGMENT, SNAPSHOT
from goowe.task.task import Task, segments_of
from tests.events.support import MINUTE, NOW, pipeline, shop, tier_of

RECORDS = shop(2500, classes=3)
HELD = {"default_label": "ok"}


def state(own):
    return MODEL.write(own._task.model.to_arrays())


def restart(own, stored):
    """As after a crash: from the snapshot, and the segments that snapshots have written."""
    snapshot = own._task.snapshot()
    assert not snapshot.new_segments.keys() & stored.keys()
    stored |= {name: SEGMENT.write(segment) for name, segment in snapshot.new_segments.items()}
    arrays = SNAPSHOT.read(SNAPSHOT.write(snapshot.arrays))
    own._task = Task.restore(arrays, {name: SEGMENT.read(stored[name]) for name in segments_of(arrays)})


@pytest.mark.parametrize("options", [{}, HELD])
def test_other_rows_and_labels_in_the_future_move_no_earlier_answer(options):
    cut = 3000
    future = [
        record._replace(value="new" if isinstance(record, Label) else record.value | {"card": 1007, "new": 1})
        for record in RECORDS[cut:]
    ]
    real, changed = pipeline(**options).run(RECORDS), pipeline(**options).run(RECORDS[:cut] + future)
    past = sum(isinstance(record, Row) for record in RECORDS[:cut])
    assert real[:past] == changed[:past]
    assert real[past] != changed[past]


@pytest.mark.parametrize(("settings", "options"), [({}, {}), ({"history_mb": 0.01}, HELD)])
def test_cuts_restarts_and_scoring_on_the_side_change_nothing(settings, options):
    whole, cut, answers, stored = pipeline(settings, **options), pipeline(settings, **options), [], {}
    expected = whole.run(RECORDS)
    stops = np.union1d(np.arange(1, 90, 4), np.random.default_rng(1).integers(len(RECORDS), size=25))
    for turn, (start, stop) in enumerate(pairwise([0, *stops, len(RECORDS)])):
        answers += cut.run(RECORDS[start:stop])
        cut.score({"time": NOW, "card": 1007, "note": "never seen words", "unknown": 1})
        if turn % 20 == 10:
            restart(cut, stored)
    assert answers == expected
    assert state(cut) == state(whole)


def test_a_warm_start_goes_on_as_the_saved_pipeline_does(tmp_path):
    first = pipeline()
    first.run(RECORDS[:3000])
    first.save(tmp_path / "model")
    second = Pipeline(warm_start=tmp_path / "model", join_window=60 * MINUTE)
    assert second.run(RECORDS[3000:]) == first.run(RECORDS[3000:])

    row = next(record.value for record in reversed(RECORDS) if isinstance(record, Row))
    first.save(tmp_path / "model")
    assert Classifier.load(tmp_path / "model").predict_proba_one(row) == first.score(row)


def test_a_snapshot_writes_only_the_history_that_changed():
    own = pipeline(id="card")
    own.run(Row(n, {"time": NOW, "card": f"c{n}"}) for n in range(3000))

    def written():
        return sum(
            len(piece) for name, piece in own._task.snapshot().new_segments.items() if "history" in name
        )

    assert written() == 2999  # The stream's own entry, and the ids from the third row on.
    own.predict("again", {"time": NOW, "card": "c7"})
    assert written() == 2


def test_the_idlest_ids_are_forgotten_first():
    own = pipeline({"history_mb": 0.05}, id="card")
    own.run(Row(n, {"time": NOW, "card": f"c{n if n % 2 else n % 100}"}) for n in range(20_000))
    history = tier_of(own).history
    assert history.nbytes <= 0.05 * 2**20
    assert np.count_nonzero(history.reals[: history.count, 0] > 150) == 51  # The regulars, and the stream.


def test_a_model_keeps_its_busiest_history_under_a_smaller_budget_and_obeys_mute():
    own = pipeline()
    own.run(RECORDS)
    old = own._task.model
    new = Model(old.name, {"history_mb": 0.01, "mute": "network"})
    new.learner.load_arrays(old.learner.to_arrays())
    assert 0 < new.learner.history.count == new.learner.history.most < old.learner.history.count
    assert new.learner.history.reals[:, 0].max() == 2499
    assert new.learner.state.gate.tier.state.blend.weights[1] == 0


def test_ids_and_text_are_stored_by_hash(tmp_path):
    own = pipeline(id="user")
    value = {"time": NOW, "user": "alice", "note": "my secret is safe here"}
    own.run(Row(n, value | {"mail": f"bob{n}@example.com"}) for n in range(1500))
    own.save(tmp_path / "model")
    arrays = MODEL.read((tmp_path / "model").read_bytes())
    pending = [SEGMENT.read(array.tobytes()) for name, array in arrays.items() if "segments/rows" in name]
    stored = b"".join(array.tobytes() for array in arrays.values()) + str(pending).encode()
    assert b"note" in stored
    assert not [word for word in (b"alice", b"bob", b"secret") if word in stored]
