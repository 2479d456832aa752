"""The list of a model's past versions, and which of them go as it grows."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any

from confluent_kafka.admin import AdminClient

from goowe.checkpoints.store import Checkpoints
from goowe.errors import GooweError
from goowe.kafka.settings import Cluster
from goowe.kafka.topics import partition_counts
from goowe.storage.envelope import UnreadableError
from goowe.storage.formats import CATALOGUE

KEY = "catalogue"
MOST_VERSIONS = 32
MOST_BYTES = 1 << 30
_FEWEST_VERSIONS = 4  # However large they are.
_LONGEST_KEPT = 90 * 86_400
_ROUTINE = ("labels", "time")
_LANDMARK = 3  # Any other version counts as if it covered so many times as long.


@dataclass
class Version:
    id: int
    time: float  # It holds nothing that was read later.
    learned: int
    learner: str
    reason: str
    quality: dict[str, Any]  # Of what was served for the latest labels.
    parent: int | None = None  # The nearest kept version that it grew from.
    restored: float | None = None  # When it was last rolled back to.
    size: int = 0
    chunks: int = 0
    offset: int = 0  # It lies at or after this.

    @property
    def name(self) -> str:
        return f"version-{self.id}"


@dataclass
class Catalogue:
    versions: list[Version] = field(default_factory=list)  # From the oldest on.
    head: int | None = None  # The version that the live model has grown from,
    head_mark: int = 0  # and a checksum of the model's counts and settings while it was still that version.
    undo: int | None = None  # The model as it was before the last rollback, load or change,
    undo_order: str | None = None  # with that order's id and time.
    undo_time: float = 0.0
    next_id: int = 1

    def find(self, id: int | None) -> Version | None:
        return next((version for version in self.versions if version.id == id), None)

    def lineage(self) -> list[Version]:
        """The versions that led to the live model, from the oldest on. A rollback abandons the others."""
        line, id = list[Version](), self.head
        while version := self.find(id):
            line.insert(0, version)
            id = version.parent
        return line

    def thin_out(self, now: float) -> list[Version]:
        """Take out versions until the bounds hold, so that the gaps between the rest grow with their age."""
        removed = []
        while len(self.versions) > _FEWEST_VERSIONS and (spare := self._spare(now)):
            self.versions.remove(spare)
            for version in self.versions:
                version.parent = spare.parent if version.parent == spare.id else version.parent
            removed.append(spare)
        return removed

    def _spare(self, now: float) -> Version | None:
        versions, needed = self.versions, (self.head, self.undo)
        for version in versions:
            if now - version.time > _LONGEST_KEPT and version.id not in needed:
                return version
        if len(versions) <= MOST_VERSIONS and sum(version.size for version in versions) <= MOST_BYTES:
            return None

        def worth(place: int) -> float:
            """The gap that it would leave, for its age."""
            version = versions[place]
            if place in (0, len(versions) - 1) or version.id in needed:
                return math.inf
            gap = versions[place + 1].time - versions[place - 1].time
            return gap / max(now - version.time, 1e-3) * (1 if version.reason in _ROUTINE else _LANDMARK)

        return versions[min(range(len(versions)), key=worth)]

    def to_bytes(self) -> bytes:
        return CATALOGUE.write(asdict(self))

    @classmethod
    def read(cls, store: Checkpoints) -> Catalogue:
        if (stored := store.last("versions", KEY)) is None:
            return cls()
        record = CATALOGUE.read(stored.sealed)
        return cls([Version(**version) for version in record.pop("versions")], **record)


def catalogues(cluster: Cluster, admin: AdminClient) -> list[Catalogue]:
    """Each model's; none before a worker of this release has run."""
    topic = cluster.topic("versions")
    try:
        count = partition_counts(admin, [topic]).get(topic, 0)
        return [Catalogue.read(Checkpoints(cluster, admin, number)) for number in range(count)]
    except UnreadableError as error:
        raise GooweError(f"The list of versions in {topic} {error}.") from error


def list_versions(cluster: Cluster, admin: AdminClient) -> list[dict[str, Any]]:
    """As `goowe model list --json` prints them."""
    shown, listed = ("id", "time", "learned", "learner", "reason", "size", "quality"), []
    for number, catalogue in enumerate(catalogues(cluster, admin)):
        line = catalogue.lineage()
        listed += [
            {
                "partition": number,
                **{name: getattr(each, name) for name in shown},
                "abandoned": each not in line,
            }
            for each in catalogue.versions
        ]
    return listed
