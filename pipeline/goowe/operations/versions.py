"""Finds the versions that a time, a count of labels or an id stands for."""

from collections.abc import Mapping
from dataclasses import dataclass

from confluent_kafka.admin import AdminClient

from goowe.checkpoints.catalogue import Catalogue, Version, catalogues
from goowe.errors import GooweError
from goowe.kafka.settings import Cluster
from goowe.task.control import local_time


@dataclass(frozen=True)
class Point:
    """One of these is set."""

    time: float | None = None
    learned: int | None = None
    id: int | None = None
    undo: bool = False


def find_versions(
    cluster: Cluster, admin: AdminClient, point: Point, live: Mapping[int, int]
) -> dict[int, Version]:
    """For the models in `live`, which has the labels that each has learned. One with none is left out."""
    kept = {n: each for n, each in enumerate(catalogues(cluster, admin)) if n in live and each.versions}
    if not kept:
        raise GooweError(
            f"{cluster.name} has no versions yet. A worker keeps them as it learns, and when it stops."
        )
    if point.id is not None and len(live) > 1:
        raise GooweError("Each model numbers its own versions: choose one with --partition.")
    return choose(kept, point, sum(live.values()))


def choose(kept: Mapping[int, Catalogue], point: Point, learned_now: int) -> dict[int, Version]:
    if point.learned is not None:
        return _by_learned(kept, point.learned, learned_now)
    if point.time is not None:
        return {number: _by_time(number, each, point.time) for number, each in kept.items()}
    if point.undo:
        return _before_last_change(kept)
    [(number, catalogue)] = kept.items()
    if (version := catalogue.find(point.id)) is None:
        raise GooweError(f"Model {number} has no version {point.id}. `goowe model list` shows those kept.")
    return {number: version}


def _by_time(number: int, catalogue: Catalogue, time: float) -> Version:
    """The one that was last the live model, at or before that time."""
    moments = [
        (moment, version.id)
        for version in catalogue.versions
        for moment in (version.time, version.restored)
        if moment is not None and moment <= time
    ]
    if (version := catalogue.find(max(moments)[1] if moments else None)) is None:
        raise GooweError(
            f"Model {number} has no version from {local_time(time)} or before. Its oldest is from "
            f"{local_time(catalogue.versions[0].time)}."
        )
    return version


def _by_learned(kept: Mapping[int, Catalogue], learned: int, learned_now: int) -> dict[int, Version]:
    """Of several models, the versions of one moment at which they had learned so many labels together."""
    everything = {number: each.versions for number, each in kept.items()}
    lineages = {number: each.lineage() for number, each in kept.items()}
    # Counts come again after a rollback. What it abandoned is meant only if the live model lacks them.
    for candidates in [lineages, everything] if learned <= learned_now else [everything]:
        timeline = sorted((each.time, each.id, n, each) for n, some in candidates.items() for each in some)
        best, most, moment = None, -1, dict[int, Version]()
        for *_, number, version in timeline:
            moment = moment | {number: version}
            if (
                len(moment) == len(kept)
                and most <= (total := sum(v.learned for v in moment.values())) <= learned
            ):
                best, most = moment, total
        if best:
            return dict(sorted(best.items()))
    together = " by all models together" if len(kept) > 1 else ""
    raise GooweError(
        f"No version has {learned:,} labels learned{together}, or fewer. `goowe model list` shows those kept."
    )


def _before_last_change(kept: Mapping[int, Catalogue]) -> dict[int, Version]:
    """Of those models alone that the last order went to."""
    changed = {number: each for number, each in kept.items() if each.undo is not None}
    if not changed:
        raise GooweError("There has been no rollback, load or change to undo.")
    last = max(changed.values(), key=lambda each: each.undo_time).undo_order
    found = {number: each.find(each.undo) for number, each in changed.items() if each.undo_order == last}
    return {number: version for number, version in found.items() if version}
