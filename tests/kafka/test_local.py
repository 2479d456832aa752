"""`goowe broker` and `goowe demo`, as real processes."""

import os
import re
import signal
import socket
import subprocess
import time
from contextlib import contextmanager

import psutil
import pytest
from click.testing import CliRunner
from rich.console import Console

from goowe.cli import main
from goowe.demo import view
from goowe.demo.story import Story
from goowe.errors import GooweError
from goowe.kafka.schemas import Schemas
from goowe.kafka.settings import Cluster
from goowe.kafka.topics import ensure_inputs
from goowe.records.write import load_schema
from tests.kafka.support import GOOWE, produce, records


@contextmanager
def running(folder, *arguments):
    """A command whose temporary files go into `folder`."""
    folder.mkdir(exist_ok=True)
    environment = os.environ | {"TMPDIR": str(folder), "GOOWE_NAME": "not-for-the-demo"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with psutil.Popen([*GOOWE, *map(str, arguments)], env=environment, **pipes) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                process.kill()


def assert_ends_and_leaves_nothing(process, how, folder):
    children = process.children(recursive=True)
    assert children
    if how:
        process.send_signal(how)
    output, errors = process.communicate(timeout=120)
    assert "Traceback" not in errors

    def is_alive(child):
        try:
            return child.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 10
    while left := [*filter(is_alive, children), *folder.iterdir()]:
        assert time.monotonic() < deadline, left
        time.sleep(0.05)
    return output


def test_the_broker_stays_on_loopback_keeps_its_folder_and_dies_with_its_parent(tmp_path):
    command = ["broker", "--port=0", "--registry", "--registry-port=0", "--dir", tmp_path / "my dáta"]

    def cluster_of(process):
        registry, broker = (process.stdout.readline().split()[-1] for _ in range(2))
        return Cluster(broker, registry=registry)

    with running(tmp_path / "tmp", *command) as process:
        cluster = cluster_of(process)
        ensure_inputs(cluster)
        prefix = Schemas(cluster).prefix("goowe.labels", load_schema("label"))
        produce(cluster, "labels", b"kept")
        sockets = [found for child in process.children() for found in child.net_connections()]
        assert {found.laddr.ip for found in sockets if found.status == "LISTEN"} == {"127.0.0.1"}
        assert_ends_and_leaves_nothing(process, signal.SIGKILL, tmp_path / "tmp")

    with running(tmp_path / "tmp", *command) as process:
        cluster = cluster_of(process)
        assert [record.value() for record in records(cluster, "labels")] == [b"kept"]
        assert "Label" in Schemas(cluster).by_id(int.from_bytes(prefix, "big")).text
        assert_ends_and_leaves_nothing(process, signal.SIGINT, tmp_path / "tmp")
        assert process.returncode == 0


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = CliRunner().invoke(main, ["broker", "--port", str(taken.getsockname()[1])])
    assert "already in use. Choose another with --port" in result.stderr


def test_an_unreachable_broker_gives_one_line(capfd):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(GooweError, match=r"^Cannot reach Kafka at 127\S+ connection refused.*broker`\.$"):
            Cluster(f"127.0.0.1:{closed.getsockname()[1]}").admin()
    assert capfd.readouterr().err == ""


def read_until_the_dashboard(demo):
    lines = []
    for line in demo.stderr:
        lines.append(line)
        if re.search(r"dashboard at http://127\.0\.0\.1:\d+/", line):
            return
    pytest.fail("".join(lines))


def test_the_demo_ends_with_the_accuracy_that_evaluate_gives(tmp_path):
    options = ["sea", "--limit=2500", "--seed=3", "--label-delay=10", "--learner=goowe"]
    with running(tmp_path, "demo", *options, "--rate=2500") as demo:
        read_until_the_dashboard(demo)
        summary = assert_ends_and_leaves_nothing(demo, None, tmp_path).splitlines()
    assert summary[0] == "goowe on sea, seed 3, label delay 10"
    assert summary[:5] == CliRunner().invoke(main, ["evaluate", *options]).stdout.splitlines()[:5]


def test_the_default_demo_flags_payments_and_says_why(tmp_path):
    with running(tmp_path, "demo", "--limit=16000", "--rate=4000") as demo:
        read_until_the_dashboard(demo)
        summary, log = demo.communicate(timeout=120)
    assert summary.startswith("goowe-plus on payments, seed 1, labels at their own times")
    assert float(re.search(r"their precision +([\d.]+)%", summary)[1]) > 10  # Chance gives under 2.
    assert re.search(r"^pay-\d+  \w+", log, re.MULTILINE)


def test_a_demo_that_is_told_to_stop_leaves_nothing(tmp_path):
    with running(tmp_path, "demo", "--learner=goowe") as demo:
        read_until_the_dashboard(demo)
        assert_ends_and_leaves_nothing(demo, signal.SIGTERM, tmp_path)


@pytest.mark.parametrize(("width", "height"), [(80, 24), (200, 60), (30, 14)])
def test_the_picture_fits_the_terminal_and_a_files_name_stays_text(width, height):
    story = Story("goowe", "[red]\x1b[2J", 1, 0, 5000)
    for learned in range(1000, 6000, 1000):
        scores = {"accuracy": learned / 6000, "majority_accuracy": 0.5, "last_label_accuracy": 0.5}
        drift = {"error_before": 0.1, "error_after": 0.2}
        story.add_metrics(
            {
                "event": "report",
                "learned": learned,
                "window": scores,
                "total": scores,
                "drift": drift,
                "decisions": None,
            }
        )
        story.add_weights(
            {"members": [{"id": n, "kind": "tree", "age": 9, "weight": n / 9 - 1} for n in range(30)]}
        )
    console = Console(width=width, height=height)
    with console.capture() as captured:
        console.print(view.picture(story, width, height))
    lines = captured.get().splitlines()
    assert len(lines) < height + (height < 20)
    assert "[red]?[2J" in lines[0]
    assert captured.get().count("▲") == 5
