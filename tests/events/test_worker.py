"""A worker on raw events gives the answers of `goowe evaluate`, through kills."""

import signal
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from tests.worker.harness import FEWER_COMMITS, Process, catch_up, counts, read, wait_for

TIMES = ["--target", "label", "--time-column", "time", "--label-time-column", "label_time"]


def check(cluster, scores, source, window, rate):
    join = ["--join-window", window]
    command = [sys.executable, "-m", "goowe", "evaluate", *source, *join, "--scores", scores]
    subprocess.run(command, check=True, capture_output=True)
    expected = pq.read_table(scores).to_pylist()
    with Process("replay", cluster, *source, "--rate", str(rate)) as replay:
        for share in 0.3, 0.7:
            with Process("worker", cluster, *join, "--session-timeout", "3s", *FEWER_COMMITS) as worker:
                rows = share * len(expected)
                wait_for(lambda rows=rows: counts(cluster).get("rows", 0) > rows, "some rows")
                worker.end(signal.SIGKILL)
        assert replay.process.wait(240) == 0
    catch_up(cluster)
    served = [prediction["probabilities"] for prediction in read(cluster, "predictions")]
    assert served == [
        {name[2:]: share for name, share in row.items() if name.startswith("p_") and share is not None}
        for row in expected
    ]


def test_on_payments(cluster, tmp_path):
    check(cluster, tmp_path / "scores.parquet", ["payments", "--limit", "9000"], "4d", 1500)


@pytest.mark.parametrize(("name", "rows", "window"), [("cards", 75_000, "8d"), ("news", 1000, "1d")])
def test_on_public_streams(cluster, shared, tmp_path, name, rows, window):
    source = [shared / "events" / f"{name}.parquet", *TIMES, "--limit", str(rows)]
    check(cluster, tmp_path / "scores.parquet", source, window, rows // 10)
