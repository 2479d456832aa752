"""How a pipeline stands, from what Kafka holds: it needs no running worker."""

import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from confluent_kafka.admin import AdminClient

from goowe.checkpoints.store import Checkpoints, Entry, naming_checkpoint
from goowe.errors import GooweError
from goowe.kafka.groups import committed_offsets, describe_group, owners
from goowe.kafka.settings import Cluster
from goowe.kafka.topics import Partition, end_offsets, partition_counts, partitions_of
from goowe.quality.decisions import DecisionMeasures
from goowe.quality.measures import Measures
from goowe.task.hints import hints
from goowe.task.summary import Summary

_SUMMED = ("learned", "error_rises", "error_recoveries", "rows_with_fields_left_out")
# With what stands for each before a model's first commit.
_OF_A_MODEL: dict[str, Any] = {
    "learner": None,
    "fields": 0,
    "profiles": [],
    "class_profiles": [],
    "control": None,
}


def task_count(cluster: Cluster, admin: AdminClient) -> int:
    topic = cluster.topic("checkpoints")
    if not (counts := partition_counts(admin, [topic])):
        raise GooweError(f"No worker has run under the name {cluster.name}: there is no topic {topic}.")
    return counts[topic]


def status(cluster: Cluster) -> dict[str, Any]:
    admin = cluster.admin()

    def last_entry(partition: int) -> Entry | None:
        with naming_checkpoint(cluster, partition):
            return Checkpoints(cluster, admin, partition).last_entry()

    with cluster.doing(f"read the state of {cluster.name}"), ThreadPoolExecutor(8) as pool:
        entries = list(pool.map(last_entry, range(task_count(cluster, admin))))
        members = owners(describe_group(admin, cluster.name))
        lags, uncopied = _lags(cluster, admin, entries)
    summaries = {number: entry.summary for number, entry in enumerate(entries) if entry}
    partitions = [
        _partition(number, summaries.get(number), members.get(number), lags[number])
        for number in range(len(entries))
    ]
    total = _figures(list(summaries.values())) | {
        "workers": len({each["owner"] for each in partitions} - {None}),
        "lag": uncopied + lags.total(),
    }
    advice = (hint for summary in summaries.values() for hint in hints(Summary.from_record(summary)))
    cleared = sorted(_alerts(summaries, "cleared_alerts"), key=lambda alert: -alert["cleared_time"])
    return {
        "name": cluster.name,
        "partitions": partitions,
        "total": total,
        "alerts": _alerts(summaries, "alerts"),
        "cleared_alerts": cleared,
        "hints": list(dict.fromkeys(advice)),
    }


def _alerts(summaries: dict[int, dict[str, Any]], name: str) -> list[dict[str, Any]]:
    return [alert | {"partition": number} for number, summary in summaries.items() for alert in summary[name]]


def _lags(cluster: Cluster, admin: AdminClient, entries: list[Entry | None]) -> tuple[Counter[int], int]:
    """The offsets that each task has yet to read, and those that have yet to be repartitioned."""
    read: dict[Partition, int] = {}
    copied: dict[Partition, int] = {}
    for number, entry in enumerate(entries):
        if entry is not None:
            layout = entry.layout(len(entries))
            read |= layout.offsets(number, entry.end)
            if layout.copied and not copied:
                places = partitions_of(partition_counts(admin, layout.sources))
                copied = committed_offsets(cluster, cluster.groups[1], places)
    ends = end_offsets(admin, read | copied, committed=True)
    lags: Counter[int] = Counter()
    for place, offset in read.items():
        lags[place[1] % len(entries)] += max(0, ends[place] - offset)
    return lags, sum(max(0, ends[place] - offset) for place, offset in copied.items())


def _partition(number: int, summary: dict[str, Any] | None, owner: Any, lag: int) -> dict[str, Any]:
    own = {name: summary[name] if summary else default for name, default in _OF_A_MODEL.items()}
    place = {"partition": number, "owner": owner and owner.client_id, "lag": lag if summary else None}
    return place | _figures([summary] if summary else []) | own


def _figures(summaries: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Those that one model and the whole pipeline both have."""
    counts: Counter[str] = Counter()
    for summary in summaries:
        counts.update(summary["join"])
    ages = (max(0.0, time.time() - summary["snapshot_time"]) for summary in summaries)
    return {
        **{name: sum(summary[name] for summary in summaries) for name in _SUMMED},
        "pending": counts["rows_pending"],
        "checkpoint_age": max(ages, default=None),
        "quality": _pooled(summaries, "quality"),
        "recent": _pooled(summaries, "recent"),
        "join": dict(counts),
        "decisions": _decisions(summaries),
        "paused": any(summary["control"]["paused"] for summary in summaries),
        "dead_letters": _dead_letters(summaries, counts),
        "label_feed_silent": any(summary["label_feed"]["silent"] for summary in summaries),
    }


def _pooled(summaries: Sequence[dict[str, Any]], name: str) -> dict[str, Any]:
    measures = Measures.pooled([Measures.from_record(summary[name]) for summary in summaries])
    rare = {name: getattr(measures, name) for name in ("rare_class", "rare_precision", "rare_recall")}
    return measures.to_record() | rare


def _decisions(summaries: Sequence[dict[str, Any]]) -> dict[str, Any] | None:
    records = filter(None, (summary.get("decisions") for summary in summaries))
    whole = DecisionMeasures.pooled(list(map(DecisionMeasures.from_record, records)))
    return None if whole is None else whole.to_record()


def _dead_letters(summaries: Sequence[dict[str, Any]], counts: Counter[str]) -> dict[str, Any]:
    causes: Counter[tuple[str, str]] = Counter()
    for summary in summaries:
        causes.update({(each["side"], each["cause"]): each["records"] for each in summary["dead_letters"]})
    refused = counts["rows_refused"] + counts["labels_refused"]
    return {
        "records": refused,
        "share": refused / (counts["rows"] + counts["labels"] or 1),
        "causes": [{"side": side, "cause": cause, "records": n} for (side, cause), n in causes.most_common()],
    }
