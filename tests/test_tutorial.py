"""docs/tutorial.md, step by step as a newcomer would type it."""

import json
import os
import re
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from goowe.operations.status import status
from tests.worker.harness import PATIENCE, read, wait_for

PAGE = (Path(__file__).parents[1] / "docs" / "tutorial.md").read_text()


def follow(cluster, folder):
    """Returns what each block of commands printed."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        page = PAGE.replace("8090", str(free.getsockname()[1]))
    page = re.sub(r'(?<=--name )fraud|(?<=")fraud(?=\.)', cluster.name, page)
    (folder / "send.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    shell = {"shell": True, "cwd": folder, "env": os.environ | {"PATH": path, "GOOWE_BROKER": cluster.broker}}
    printed, log = [], folder / "worker.log"
    with ExitStack() as cleanup:
        for block in re.findall(r"```sh\n(.*?)```", page, re.DOTALL):
            if block.startswith("goowe worker"):
                errors = cleanup.enter_context(log.open("w"))
                worker = cleanup.enter_context(subprocess.Popen(f"exec {block}", stderr=errors, **shell))
                cleanup.callback(worker.kill)
                wait_for(lambda: " is ready " in log.read_text(), "the worker")
                continue
            done = subprocess.run(
                f"set -e\n{block}", capture_output=True, text=True, timeout=PATIENCE, **shell
            )
            assert done.returncode == 0, done.stderr
            if block.startswith("python send.py"):
                wait_for(lambda: status(cluster)["total"]["lag"] == 0, "the payments")
            else:
                printed.append(done.stdout)
    return printed


def test_the_tutorial_tells_the_truth(cluster, tmp_path):
    _, backtest, alerts, answer, trouble, undoing, end = follow(cluster, tmp_path)
    assert float(re.search(r"their precision +([\d.]+)%", backtest)[1]) > 40

    alerts = list(map(json.loads, alerts.splitlines()))
    assert 4 * 30 <= len(alerts) <= 4 * 50
    reasons = [reason["text"] for alert in alerts for reason in alert["reasons"]]
    assert any(re.fullmatch(r"terminal_id: \d of its last 5 labels were 1", text) for text in reasons)
    assert json.loads(answer)["reasons"][0]["field"] == "amount"

    assert re.search(r"last well at [\d,]+ labels learned\n +The field 'amount' has changed scale", trouble)
    # Rows are learned in order, and those from the 48,000th on are bad.
    before, after = (
        int(n.replace(",", "")) for n in re.search(r"from (\S+) labels learned to ([\d,]+)", undoing).groups()
    )
    assert 34_000 < after <= 48_000 < before
    assert "Alerts: none open." in end, end

    predictions = read(cluster, "predictions")
    assert sorted(each["key"] for each in predictions) == [b"pay-%d" % row for row in range(40_000, 64_000)]
    assert status(cluster)["total"]["dead_letters"]["records"] == 0
