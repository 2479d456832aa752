"""The pipelines that `benchmarks.pipeline` times. Each reads the inputs and writes predictions."""

import json
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks import peers
from goowe.kafka.settings import Cluster
from goowe.records.framing import single_object_prefix
from goowe.sandbox.artifacts import KAFKA_VERSION

GOOWE = [sys.executable, "-m", "goowe"]
_STREAMS = (f"org.apache.kafka:kafka-streams:{KAFKA_VERSION}", "org.apache.avro:avro:1.12.1", peers.MOA)
_QUIX = ("quixstreams==3.28.*", "fastavro", peers.RIVER)
_VOWPAL = ("vowpalwabbit==9.11.*", "confluent-kafka", "orjson")
_TOPICS = ("features", "labels", "predictions")


class Job(NamedTuple):
    cluster: Cluster
    folder: Path
    schemas: dict[str, str]
    classes: list[str]
    json_fields: list[str]  # Empty where the records are Avro.


Contender = Callable[[Job], list[str]]


def worker(job: Job, learner: str) -> list[str]:
    cluster, format = job.cluster, "json" if job.json_fields else "avro"
    inputs = [f"--{kind}-topic={cluster.topic(kind)}" for kind in ("features", "labels")]
    options = [f"--learner={learner}", f"--output-format={format}", f"--state-dir={job.folder}"]
    if "time" in job.json_fields:  # The peers take the hour and the weekday from Kafka's timestamp.
        options.append("--time-field=time")
    return [*GOOWE, "worker", f"--broker={cluster.broker}", f"--name={cluster.name}", *inputs, *options]


def kafka_streams(job: Job, learner: str, commit_milliseconds: int = 100, threads: int = 1) -> list[str]:
    """100 ms is Streams' own commit interval under exactly-once."""
    settings = {
        "bootstrap.servers": job.cluster.broker,
        "application.id": job.cluster.name,
        "processing.guarantee": "exactly_once_v2",
        "commit.interval.ms": commit_milliseconds,
        "num.stream.threads": threads,
        "producer.batch.size": 900_000,
        "state.dir": job.folder.as_posix(),
        "peer.learner": learner,
        "peer.fields": ",".join(name for name in job.json_fields if name != "time"),
        "peer.classes": ",".join(job.classes),
        **{f"peer.{kind}": job.cluster.topic(kind) for kind in _TOPICS},
        **{f"peer.schema.{name}": json.dumps(json.loads(text)) for name, text in job.schemas.items()},
    }
    file = job.folder / "streams.properties"
    file.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    options = ["-Xms1g", "-Xmx2g", "-XX:+UseParallelGC", "-XX:-UsePerfData"]
    return [*peers.java_command(peers.RUNNERS / "StreamsPeer.java", *_STREAMS, options=options), str(file)]


def python_peer(job: Job, runner: str, requirements: tuple[str, ...]) -> list[str]:
    settings = {
        "broker": job.cluster.broker,
        "name": job.cluster.name,
        "folder": str(job.folder),
        "schemas": job.schemas,
        "classes": job.classes,
        "prefix": single_object_prefix(job.schemas["prediction"]).hex(),
        **{kind: job.cluster.topic(kind) for kind in _TOPICS},
    }
    file = job.folder / "settings.json"
    file.write_text(json.dumps(settings))
    return [peers.python_with(*requirements), str(peers.RUNNERS / runner), str(file)]


_AUE2, _ARF = "meta.AccuracyUpdatedEnsemble", "meta.AdaptiveRandomForest -s 10"
_COMMIT_MILLISECONDS = (1, 5, 10, 100)

# By name: the backlog, and the pipeline.
BACKLOG: dict[str, tuple[str, Contender]] = {
    "goowe": ("avro", partial(worker, learner="goowe")),
    "streams-aue2": ("avro", partial(kafka_streams, learner=_AUE2)),
    "goowe-plus": ("avro", partial(worker, learner="goowe-plus")),
    "streams-arf": ("avro", partial(kafka_streams, learner=_ARF)),
    "quix-arf": ("avro", partial(python_peer, runner="quix_peer.py", requirements=_QUIX)),
    "goowe-json": ("json", partial(worker, learner="goowe")),
    "events-goowe-plus": ("events", partial(worker, learner="goowe-plus")),
    # It has a task, and so a forest, for each partition, and a thread for each core.
    "events-streams-arf": ("events", partial(kafka_streams, learner=_ARF, threads=os.cpu_count() or 1)),
    "events-vowpal": ("events", partial(python_peer, runner="vowpal_peer.py", requirements=_VOWPAL)),
}
LATENCY: dict[str, Contender] = {
    "latency-goowe": partial(worker, learner="goowe"),
    **{
        f"latency-streams-{interval}ms": partial(kafka_streams, learner=_AUE2, commit_milliseconds=interval)
        for interval in _COMMIT_MILLISECONDS
    },
}
