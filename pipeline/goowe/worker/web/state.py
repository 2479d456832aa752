"""What the dashboard draws: the whole pipeline as Kafka holds it, and how this worker stands."""

import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from goowe.checkpoints.catalogue import list_versions
from goowe.errors import GooweError
from goowe.kafka.settings import INPUTS, Cluster
from goowe.operations.status import status
from goowe.operations.timeline import Past, Timeline, quality_over_time, votes_over_time
from goowe.quality.measures import Measures
from goowe.worker.web.health import Health

log = logging.getLogger(__name__)

LATEST_LABELS = 200_000
_LEAST_REST, _PATIENCE = 1.0, 3.0  # Seconds.
_REST_PER_WORK = 2  # So that open pages never keep a thread busy.


class Reading(NamedTuple):
    time: float
    status: dict[str, Any]
    past: Past
    versions: Sequence[dict[str, Any]]


class Overview:
    """Reads Kafka only while a page asks, and once for all pages."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster, self._timeline = cluster, Timeline(cluster)
        self.reading: Reading | None = None
        self.error: str | None = None
        self._reader: threading.Thread | None = None
        self._due = self._started = 0.0

    def refresh(self) -> None:
        """Waits only a little: if Kafka is slow, the page gets the last reading with its time."""
        if time.monotonic() >= self._due:
            self._due, self._started = float("inf"), time.monotonic()
            self._reader = threading.Thread(target=self._read, name="dashboard", daemon=True)
            self._reader.start()
        if self._reader is not None:
            self._reader.join(self._started + _PATIENCE - time.monotonic())

    def _read(self) -> None:
        cluster, now = self.cluster, time.time()
        try:
            report, admin = status(cluster), cluster.admin()
            with cluster.doing(f"read the versions of {cluster.name}"):
                versions = list_versions(cluster, admin)
            self.reading, self.error = Reading(now, report, self._timeline.read(admin), versions), None
        except GooweError as error:
            self.error = str(error)
        except Exception as error:
            log.exception("The dashboard could not be read. Please report this.")
            self.error = f"The pipeline could not be read: {error!r}"
        work = time.monotonic() - self._started
        self._due = time.monotonic() + max(_LEAST_REST, min(_REST_PER_WORK * work, 10))


def state(overview: Overview, health: Health, chosen: str, latest_only: bool) -> dict[str, Any]:
    """`chosen` is a model's number; any other text stands for the whole pipeline."""
    overview.refresh()
    cluster, reading = overview.cluster, overview.reading
    facts = {
        "name": cluster.name,
        "now": time.time(),
        "topics": {kind: cluster.topic(kind) for kind in INPUTS},
        **health.check()._asdict(),
        "runs": [{"model": number, "state": each.state} for number, each in health.progress_by_model.items()],
        "standbys": [{"model": number, "warm": warm} for number, warm in health.standbys().items()],
        "error": overview.error,
        "pipeline": reading and _pipeline(reading, chosen, LATEST_LABELS if latest_only else None),
    }
    return _cleaned(facts, cluster.redact)


def _pipeline(reading: Reading, chosen: str, latest: int | None) -> dict[str, Any]:
    report, past = reading.status, reading.past
    model = {str(each["partition"]): each["partition"] for each in report["partitions"]}.get(chosen)
    figures = report["total"] if model is None else report["partitions"][model]
    total, recent = _measures(figures["quality"]), _measures(figures["recent"])
    reports = [each for each in past.reports if model in (None, each.model)]
    return {
        "time": reading.time,
        "status": report,
        "model": model,
        **quality_over_time(reports, total, recent, reading.time, latest),
        "votes": votes_over_time([each for each in past.votes if each.model == (model or 0)], latest),
        "letters": past.letters,
        "versions": [each for each in reading.versions if model in (None, each["partition"])],
    }


def _measures(figures: Mapping[str, Any]) -> Measures:
    return Measures.from_record({name: figures[name] for name in figures.keys() & vars(Measures()).keys()})


def _cleaned(value: Any, redact: Callable[[str], str]) -> Any:
    """Without our own secrets, which a record may quote, and without text that JSON cannot hold."""
    if isinstance(value, str):
        return redact(value).encode(errors="replace").decode()
    if isinstance(value, dict):
        return {_cleaned(name, str): _cleaned(each, redact) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_cleaned(each, redact) for each in value]
    return value
