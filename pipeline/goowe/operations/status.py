"""How a pipeline stands, from what Kafka holds: it needs no running worker."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from confluent_kafka.admin import AdminClient

from goowe.checkpoints.notices import notices
from goowe.checkpoints.store import Checkpoints, Entry, naming_checkpoint
from goowe.errors import GooweError
from goowe.kafka.groups import committed_offsets, describe_group, owners
from goowe.kafka.settings import Cluster
from goowe.kafka.topics import Partition, end_offsets, partition_counts, partitions_of
from goowe.quality.measures import Measures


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
    partitions = [
        _partition(number, entry, members.get(number), lags[number]) for number, entry in enumerate(entries)
    ]
    summaries = [entry.summary for entry in entries if entry]
    advice = dict.fromkeys(notice for summary in summaries for notice in notices(summary))
    return {
        "name": cluster.name,
        "partitions": partitions,
        "total": _total(partitions, summaries, uncopied),
        "hints": list(advice),
    }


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


def _partition(number: int, entry: Entry | None, owner: Any, lag: int) -> dict[str, Any]:
    summary = entry.summary if entry else {}
    return {
        "partition": number,
        "owner": owner and owner.client_id,
        "lag": lag if entry else None,
        "learner": summary.get("learner"),
        "learned": summary.get("learned", 0),
        "pending": summary.get("join", {}).get("rows_pending", 0),
        "checkpoint_age": max(0.0, time.time() - summary["snapshot_time"]) if entry else None,
        "quality": summary.get("quality", {}),
        "join": summary.get("join", {}),
    }


def _total(
    partitions: list[dict[str, Any]], summaries: list[dict[str, Any]], uncopied: int
) -> dict[str, Any]:
    quality = Measures.pooled([Measures.from_record(summary["quality"]) for summary in summaries])
    rare = {name: getattr(quality, name) for name in ("rare_class", "rare_precision", "rare_recall")}
    counts: Counter[str] = Counter()
    for summary in summaries:
        counts.update(summary["join"])
    ages = [each["checkpoint_age"] for each in partitions if each["checkpoint_age"] is not None]
    return {
        "workers": len({each["owner"] for each in partitions} - {None}),
        "lag": uncopied + sum(each["lag"] or 0 for each in partitions),
        "learned": sum(each["learned"] for each in partitions),
        "pending": sum(each["pending"] for each in partitions),
        "checkpoint_age": max(ages, default=None),
        "quality": quality.to_record() | rare,
        "join": dict(counts),
        "dead_letters": _dead_letters(summaries, counts),
        "label_feed_silent": any(summary["label_feed"]["silent"] for summary in summaries),
    }


def _dead_letters(summaries: list[dict[str, Any]], counts: Counter[str]) -> dict[str, Any]:
    causes: Counter[tuple[str, str]] = Counter()
    for summary in summaries:
        causes.update({(each["side"], each["cause"]): each["records"] for each in summary["dead_letters"]})
    refused = counts["rows_refused"] + counts["labels_refused"]
    return {
        "records": refused,
        "share": refused / (counts["rows"] + counts["labels"] or 1),
        "causes": [{"side": side, "cause": cause, "records": n} for (side, cause), n in causes.most_common()],
    }
