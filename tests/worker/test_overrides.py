"""Each private thing that we replace or rely on. These fail when a library changes under us."""

import asyncio
import inspect
import subprocess
import sys
import time
from importlib.metadata import version
from types import SimpleNamespace

import pytest

from goowe.errors import GooweError
from goowe.kafka.groups import GroupMetadata, check_metadata_format
from goowe.kafka.topics import ensure_inputs
from goowe.worker.faust import overrides as faust_overrides
from tests.worker.harness import PATIENCE, command_line, counts, send, wait_for

OURS = {"_fetch_batches", "group_metadata", "check_group", "note_done", "_release"}
OVERRIDES = [
    (owner, name)
    for _, owner in inspect.getmembers(faust_overrides, inspect.isclass)
    if owner.__module__ == faust_overrides.__name__ and not hasattr(owner, "__dataclass_fields__")
    for name, value in vars(owner).items()
    if inspect.isfunction(value) and name not in OURS and not name.startswith("__")
]


def test_the_libraries_are_the_ones_whose_insides_were_read():
    assert (version("faust-streaming"), version("aiokafka")) == ("0.15.6", "0.15.0")


@pytest.mark.parametrize(("owner", "name"), OVERRIDES, ids=lambda each: getattr(each, "__name__", each))
def test_each_override_replaces_a_method_and_takes_its_arguments(owner, name):
    ours, theirs = inspect.unwrap(getattr(owner, name)), inspect.unwrap(getattr(owner.__mro__[1], name))
    required = [p for p in inspect.signature(theirs).parameters.values() if p.kind == p.POSITIONAL_OR_KEYWORD]
    inspect.signature(ours).bind(*required)
    assert inspect.iscoroutinefunction(ours) == inspect.iscoroutinefunction(theirs)


def test_group_metadata_is_written_as_confluent_kafka_writes_its_own(cluster, monkeypatch):
    ensure_inputs(cluster)
    consumer = cluster.consumer(group_id=cluster.name)
    consumer.subscribe([cluster.topic("features")])
    wait_for(lambda: consumer.poll(0.1) or consumer.assignment(), "the assignment", 60)
    assert (
        consumer.consumer_group_metadata() == GroupMetadata(cluster.name, 1, consumer.memberid()).to_bytes()
    )
    consumer.close()
    check_metadata_format(cluster)
    monkeypatch.setattr(GroupMetadata, "to_bytes", lambda _: b"CGMDv1")
    with pytest.raises(GooweError, match="format that goowe does not know"):
        check_metadata_format(cluster)


def test_a_worker_stays_in_its_group_past_aiokafkas_limit_on_idleness(cluster):
    impatient = "import goowe.worker.faust.overrides as ours; ours.LONGEST_IDLE_MS = 2500\n"
    impatient += "from goowe.__main__ import run; run()"
    worker = subprocess.Popen([sys.executable, "-c", impatient, *command_line("worker", cluster)[3:]])
    try:
        wait_for(lambda: counts(cluster), "the first checkpoint")
        time.sleep(4)
        send(cluster, "features", [("late", {"x": 1})])
        wait_for(lambda: counts(cluster)["rows"] == 1, "the prediction", 30)
    finally:
        worker.kill()
        worker.wait()


def test_a_long_commit_interval_does_not_hold_up_a_backlog(cluster):
    ensure_inputs(cluster)
    send(cluster, "features", [(str(row), {"x": "y" * 5000}) for row in range(1000)])  # Several fetches.
    command = command_line("worker", cluster, "--commit-interval", "1h", "--until-caught-up")
    subprocess.run(command, check=True, timeout=PATIENCE)
    assert counts(cluster)["rows"] == 1000


def test_a_fetch_that_is_cancelled_while_it_waits_its_turn_ends_quietly():
    async def cancel():
        waiting = SimpleNamespace(_answered={0: time.monotonic()}, pause=3600, _done=None)
        caught_up = SimpleNamespace(tps=[])
        fetch = asyncio.create_task(
            faust_overrides.PacedFetcher._proc_fetch_request(waiting, caught_up, 0, None)
        )
        await asyncio.sleep(0)
        fetch.cancel()
        return await fetch

    assert asyncio.run(cancel()) is False
