"""When a task keeps a version of its model, and how one is written to NAME.versions and read back.

That topic is compacted. Each write ends with the catalogue, and has tombstones for the versions that go.
"""

import logging
import time
import zlib
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property

from goowe.checkpoints.catalogue import KEY, Catalogue, Version
from goowe.checkpoints.state import TaskState
from goowe.checkpoints.store import Checkpoints, chunk_keys, chunks
from goowe.errors import GooweError
from goowe.kafka.transactions import Outgoing
from goowe.storage.archive import Arrays, json_array
from goowe.storage.envelope import UnreadableError
from goowe.storage.formats import MODEL

log = logging.getLogger(__name__)

_LEAST_LABELS = 1000
_YOUNG_LABELS = 64_000  # Past these, a backlog is not slowed by a version at every mark.
_LEAST_SECONDS = 60
_BYTES_PER_SECOND = 100_000  # A large model is kept less often.
_MEASURES = (
    *("rows", "accuracy", "majority_accuracy", "log_loss", "pr_auc"),
    *("rare_class", "rare_precision", "rare_recall"),
)


def next_mark(learned: int) -> int:
    """The count of labels at which the next version is due: every 1,000 at first, then four in a doubling."""
    spacing = _LEAST_LABELS << max(0, (learned // _LEAST_LABELS).bit_length() - 3)
    return (learned // spacing + 1) * spacing


def read_version(store: Checkpoints, version: Version) -> Arrays:
    try:
        for stored in store.read("versions", version.offset, store.end("versions")):
            if stored.name == version.name:
                return MODEL.read(stored.sealed)
        raise UnreadableError("is no longer there")
    except UnreadableError as error:
        topic = store.cluster.topic("versions")
        raise GooweError(f"Version {version.id} in {topic} [{store.number}] {error}.") from error


class Versions:
    """For the model's owner. What `records` gives must be committed with the task's next journal entry."""

    def __init__(self, store: Checkpoints, state: TaskState, size_limit: int) -> None:
        self._store, self._state, self._size_limit = store, state, size_limit
        self._packer = ThreadPoolExecutor(1, "versions")
        self._packing: tuple[Version, int, Future[bytes]] | None = None
        self._unwritten: list[tuple[bytes, bytes | None]] = []
        self._is_stale = False  # Whether the catalogue has changed since it was written.
        self._learned, self._interval = state.task.model.learned, float(_LEAST_SECONDS)
        self._kept_at = self._changed_at = time.time()
        if self._learned and not store.end("versions"):  # After a warm start, or an upgrade.
            self._begin("start")

    @cached_property
    def catalogue(self) -> Catalogue:
        try:
            return Catalogue.read(self._store)
        except UnreadableError as error:
            if "damaged" not in str(error):
                raise GooweError(f"The list of versions of model {self._store.number} {error}.") from error
            log.warning("The list of versions of model %d %s. A new one begins.", self._store.number, error)
            return Catalogue()

    @property
    def step_size(self) -> int:
        """So that a young model does not leap over its first versions in one step of a backlog."""
        return max(_LEAST_LABELS, self._state.task.model.rows // 4)

    def note_step(self) -> None:
        self._changed_at = time.time()

    def keep_if_due(self, is_asked: bool = False) -> None:
        """`is_asked` says that requests are coming, which the packing of a version slows."""
        learned = self._state.task.model.learned
        waited = time.time() - self._kept_at
        marks_count = learned < _YOUNG_LABELS or (waited >= self._interval / 10 and not is_asked)
        if learned >= next_mark(self._learned) and marks_count:
            self._begin("labels")
        elif learned > self._learned and waited >= self._interval:
            self._begin("time")

    def keep(self, reason: str) -> int:
        """The id of a version that is the live model as it stands."""
        self._finish()
        if self.catalogue.head is None or self.catalogue.head_mark != self._mark():
            self._begin(reason)
            self._finish()
        assert self.catalogue.head is not None
        return self.catalogue.head

    def note_change(self, order: str | None, before: int, restored: Version | None = None) -> None:
        """The version `before` has given way to `restored`, or else to a model that is no version yet."""
        self.catalogue.undo, self.catalogue.head_mark, self._is_stale = before, 0, True
        self._learned, self._changed_at = self._state.task.model.learned, time.time()
        self.catalogue.undo_order, self.catalogue.undo_time = order, self._changed_at
        if restored is not None:
            restored.restored = self._changed_at
            self.catalogue.head, self.catalogue.head_mark = restored.id, self._mark()

    def _mark(self) -> int:
        model = self._state.task.model
        return zlib.crc32(repr((model.rows, model.learned, model.options, model.learner.settings)).encode())

    def _begin(self, reason: str) -> None:
        """Only the copying holds up the task: another thread compresses."""
        self._finish()
        state, model = self._state, self._state.task.model
        recent = state.task.quality.recent(model.classes)
        quality = {} if reason == "load" else {name: getattr(recent, name) for name in _MEASURES}
        about = {"family": state.task.control.family, "position": state.position, "inputs": state.topic_ids}
        arrays = model.to_arrays(state.task.make_way)
        packed = self._packer.submit(MODEL.write, arrays | {"version": json_array(about)})
        version = Version(0, self._changed_at, model.learned, model.name, reason, quality)
        self._packing, self._learned, self._kept_at = (
            (version, self._mark(), packed),
            model.learned,
            time.time(),
        )

    def _finish(self) -> None:
        if self._packing is None:
            return
        (version, mark, packed), catalogue = self._packing, self.catalogue
        version.id, version.parent, version.size = catalogue.next_id, catalogue.head, len(packed.result())
        records = chunks(version.name, packed.result(), self._size_limit)
        version.chunks, version.offset = len(records), self._store.end("versions")
        catalogue.versions.append(version)
        catalogue.head, catalogue.head_mark, catalogue.next_id = version.id, mark, version.id + 1
        self._unwritten += records
        self._packing, self._is_stale = None, True
        self._interval = max(_LEAST_SECONDS, version.size / _BYTES_PER_SECOND)

    @property
    def has_records(self) -> bool:
        return self._is_stale or (self._packing is not None and self._packing[2].done())

    def records(self) -> list[Outgoing]:
        if not self.has_records:
            return []
        self._finish()
        gone = self.catalogue.thin_out(time.time())
        records = [
            *self._unwritten,
            *((key, None) for version in gone for key in chunk_keys(version.name, version.chunks)),
            *chunks(KEY, self.catalogue.to_bytes(), self._size_limit),
        ]
        self._unwritten, self._is_stale = [], False
        keys, values = zip(*records, strict=True)
        return [Outgoing(self._store.cluster.topic("versions"), self._store.number, keys, values)]
