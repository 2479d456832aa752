"""The pipelines that `benchmarks.pipeline` times. Each reads the inputs and writes predictions."""

import json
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
_TOPICS = ("features", "labels", "predictions")


class Job(NamedTuple):
    cluster: Cluster
    folder: Path
    schemas: dict[str, str]
    classes: list[str]


Contender = Callable[[Job], list[str]]


def worker(job: Job, learner: str, format: str = "avro") -> list[str]:
    cluster = job.cluster
    inputs = [f"--{kind}-topic={cluster.topic(kind)}" for kind in ("features", "labels")]
    options = [f"--learner={learner}", f"--output-format={format}", f"--state-dir={job.folder}"]
    return [*GOOWE, "worker", f"--broker={cluster.broker}", f"--name={cluster.name}", *inputs, *options]


def kafka_streams(job: Job, learner: str, commit_milliseconds: int = 100) -> list[str]:
    """100 ms is Streams' own commit interval under exactly-once."""
    settings = {
        "bootstrap.servers": job.cluster.broker,
        "application.id": job.cluster.name,
        "processing.guarantee": "exactly_once_v2",
        "commit.interval.ms": commit_milliseconds,
        "producer.batch.size": 900_000,
        "state.dir": job.folder.as_posix(),
        "peer.learner": learner,
        "peer.classes": ",".join(job.classes),
        **{f"peer.{kind}": job.cluster.topic(kind) for kind in _TOPICS},
        **{f"peer.schema.{name}": json.dumps(json.loads(text)) for name, text in job.schemas.items()},
    }
    file = job.folder / "streams.properties"
    file.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    options = ["-Xms1g", "-Xmx2g", "-XX:+UseParallelGC", "-XX:-UsePerfData"]
    return [*peers.java_command(peers.RUNNERS / "StreamsPeer.java", *_STREAMS, options=options), str(file)]


def quix_streams(job: Job) -> list[str]:
    settings = {
        "broker": job.cluster.broker,
        "name": job.cluster.name,
        "folder": str(job.folder),
        "schemas": job.schemas,
        "prefix": single_object_prefix(job.schemas["prediction"]).hex(),
        **{kind: job.cluster.topic(kind) for kind in _TOPICS},
    }
    file = job.folder / "quix.json"
    file.write_text(json.dumps(settings))
    return [peers.python_with(*_QUIX), str(peers.RUNNERS / "quix_peer.py"), str(file)]


_AUE2 = "meta.AccuracyUpdatedEnsemble"

# By name: the format of the records, and the pipeline.
BACKLOG: dict[str, tuple[str, Contender]] = {
    "goowe": ("avro", partial(worker, learner="goowe")),
    "streams-aue2": ("avro", partial(kafka_streams, learner=_AUE2)),
    "goowe-plus": ("avro", partial(worker, learner="goowe-plus")),
    "streams-arf": ("avro", partial(kafka_streams, learner="meta.AdaptiveRandomForest -s 10")),
    "quix-arf": ("avro", quix_streams),
    "goowe-json": ("json", partial(worker, learner="goowe", format="json")),
}
LATENCY: dict[str, Contender] = {
    "latency-goowe": partial(worker, learner="goowe"),
    "latency-streams": partial(kafka_streams, learner=_AUE2),
    "latency-streams-10ms": partial(kafka_streams, learner=_AUE2, commit_milliseconds=10),
}
