"""A real worker's pages, asked for as Prometheus and Kubernetes ask."""

import random
import re
import shutil
import socket
import subprocess
import uuid
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from prometheus_client.parser import text_string_to_metric_families

from goowe.errors import GooweError
from goowe.kafka.settings import Cluster
from goowe.kafka.topics import ensure_inputs
from goowe.operations.status import status
from goowe.worker.main import run_worker
from goowe.worker.options import WorkerOptions
from goowe.worker.web.metrics import METRICS
from tests.worker import harness
from tests.worker.harness import Process, counts, send, wait_for

MARKUP = "<img src=x onerror=alert(1)>"
SECRET = "the-registry-s-password"
ROWS = 3000

# The worker, but impatient, and with a step that hangs for as long as a file exists.
HANGING_WORKER = """
import os, sys, time
from goowe.__main__ import run
from goowe.task.task import Task
from goowe.worker.web import health

health.STALL_SECONDS, health.POLL_SECONDS, step, flag = 3, 0.2, Task.step, sys.argv.pop(1)
def hanging_step(*arguments):
    while os.path.exists(flag):
        time.sleep(0.05)
    return step(*arguments)
Task.step = hanging_step
run()
"""


class Site:
    def __init__(self, cluster, worker, flag):
        self.cluster, self.worker, self.flag = cluster, worker, flag
        [self.url] = wait_for(lambda: re.findall(r"dashboard is at (\S+)/", worker.log), "the address")

    def get(self, path, **headers):
        try:
            answer = build_opener(ProxyHandler({})).open(
                Request(self.url + path, headers=headers), timeout=60
            )
        except HTTPError as error:
            answer = error
        with answer:
            return answer.status, answer.read().decode(), answer.headers

    def probes(self):
        return self.get("/live")[0], self.get("/ready")[0]

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics")[1])
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def flipping_stream(cluster):
    """Two classes that change places half way, after a spell of noise. Each label follows its row."""
    rng, rows, labels = random.Random(1), [], []
    for number in range(ROWS):
        x = rng.random()
        rows.append((f"k{number}", {"x": x, "_step": 2 * number}))
        label = MARKUP if (x > 0.5) == (number < ROWS / 2) else "plain"
        if 0 <= number - ROWS / 2 < 200:
            label = rng.choice([MARKUP, "plain"])
        labels.append((f"k{number}", {"label": label, "_step": 2 * number + 1}))
    send(cluster, "features", [*rows, ("a", "{"), ("b", f'{{"{SECRET}": 1, "{SECRET}": 2}}')])
    send(cluster, "labels", labels)


@pytest.fixture(scope="module")
def site(broker, tmp_path_factory):
    folder, cluster = tmp_path_factory.mktemp("web"), Cluster(broker, f"web-{uuid.uuid4().hex[:10]}")
    with socket.socket() as absent_registry, pytest.MonkeyPatch.context() as patch:
        absent_registry.bind(("127.0.0.1", 0))
        registry = f"http://alice:{SECRET}@127.0.0.1:{absent_registry.getsockname()[1]}"
        python, _, _, *words = harness.command_line("worker", cluster)
        words += ["--registry", registry, "--output-format", "json"]
        patch.setattr(
            harness, "command_line", lambda *_: [python, "-c", HANGING_WORKER, folder / "hang", *words]
        )
        # Before the worker starts: these records are in no transaction, so it would not wait for the labels.
        ensure_inputs(cluster)
        flipping_stream(cluster)
        with Process("worker", cluster) as worker:
            patch.undo()
            site = Site(cluster, worker, folder / "hang")
            wait_for(lambda: site.probes() == (200, 200), "readiness")
            wait_for(lambda: counts(cluster).get("rows_refused") == 2, "the stream")
            wait_for(lambda: site.metric("goowe_learned_rows_total") == ROWS - 1, "the metrics")
            yield site


def test_the_metrics_agree_with_status_and_the_docs_list_them(site):
    quality = status(site.cluster)["total"]["quality"]
    right = site.metric("goowe_correct_predictions_total", predictor="model")
    assert right == pytest.approx(quality["rows"] * quality["accuracy"])
    assert site.metric("goowe_window_accuracy_ratio", predictor="model") > 0.9
    assert 0.4 < site.metric("goowe_window_accuracy_ratio", predictor="last_label") < 0.6
    assert site.metric("goowe_dead_letters_total", input="features", partition="0") == 2
    assert site.metric("goowe_drifts_total", direction="rose") >= 1
    assert site.metric("goowe_vote_ratio") == pytest.approx(1)
    text, docs = site.get("/metrics")[1], (Path(__file__).parents[2] / "docs/monitoring.md").read_text()
    assert "onerror" not in text
    assert set(re.findall(r"goowe_\w+", docs)) == METRICS.keys()
    absent = METRICS.keys() - set(re.findall(r"goowe_\w+", text)) - {"goowe_alert"}
    assert {name for name in absent if "_decision_" not in name} == {"goowe_repartition_lag_records"}


@pytest.mark.skipif(not shutil.which("promtool"), reason="Prometheus's promtool is not on PATH")
def test_promtool_finds_no_fault(site):
    done = subprocess.run(["promtool", "check", "metrics"], input=site.get("/metrics")[1].encode())
    assert done.returncode == 0


def test_it_serves_loopback_alone_and_none_of_faust_s_pages(site):
    assert site.url.startswith("http://127.0.0.1:")
    for path in "/table/", "/table/pending/", "/router/", "/graph/", "/assignment/":
        assert site.get(path)[0] == 404
    for host in "example.com", "localhost.example.com:80", "127.0.0.1.example.com", "[::2]", "":
        assert site.get("/state", Host=host)[0] == 403
    for host in "localhost:8080", "LOCALHOST", "[::1]:1":
        assert site.get("/state", Host=host)[0] == 200
    assert site.get("/state?model=-1x&latest")[0] == 200
    assert "default-src 'none'" in site.get("/")[2]["Content-Security-Policy"]
    wait_for(lambda: "[hidden]" in site.get("/state")[1], "the dead letter")
    assert SECRET not in site.get("/state")[1] + site.get("/metrics")[1]


def test_a_port_in_use_is_one_line(site):
    with pytest.raises(GooweError, match=r"^Cannot listen .* already in use.*--web-port\.$"):
        run_worker(WorkerOptions(site.cluster, web_port=int(site.url.rpartition(":")[2])))


def test_a_stuck_step_fails_both_probes_and_shows_its_lag(site):
    site.flag.touch()
    send(site.cluster, "features", [("stuck", {"x": 0.5})])
    wait_for(lambda: site.probes() == (503, 503), "the stall", 60)
    assert "Model 0 is stuck" in site.get("/live")[1]
    assert (site.metric("goowe_live"), site.metric("goowe_lag_records")) == (0, 1)
    site.flag.unlink()
    wait_for(lambda: site.probes() == (200, 200) and not site.metric("goowe_lag_records"), "the cure", 60)


def test_without_its_registry_a_worker_is_live_but_not_ready_and_still_stops(site):
    send(site.cluster, "features", [("avro", b"\0\0\0\0\7\2")])
    wait_for(lambda: "schemas" in site.get("/ready")[1], "the outage", 60)
    assert site.probes() == (200, 503)
    assert site.worker.end() == 0
    assert SECRET not in site.worker.log
