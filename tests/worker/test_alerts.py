"""Alerts as an operator meets them, and the commands of docs/runbook.md."""

import json
import random
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from goowe.kafka.topics import ensure_inputs
from goowe.operations.status import status
from goowe.quality.alerts.alert import KINDS
from goowe.worker.alerts import WorkerAlerts
from goowe.worker.web.metrics import METRICS
from tests.kafka.support import run
from tests.task.driver import Driver, label, row
from tests.worker.harness import Process, counts, read, send, wait_for

ROOT = Path(__file__).parents[2]
RUNBOOK, RULES = (ROOT / "docs/runbook.md").read_text(), ROOT / "docker/alert-rules.yaml"


def send_payments(cluster, numbers, factor=1):
    """One a minute."""
    chance, start = random.Random(numbers.start), 1_700_000_000_000
    amounts = {number: chance.lognormvariate(3.5, 1) for number in numbers}
    rows = [
        (f"k{n}", {"amount": factor * x, "shop": f"s{n % 5}", "at": start + 60_000 * n})
        for n, x in amounts.items()
    ]
    send(cluster, "features", rows)
    send(
        cluster,
        "labels",
        [(key, {"label": amounts[int(key[1:])] > 80, "at": each["at"] + 1}) for key, each in rows],
    )


def open_kinds(cluster):
    return [alert["kind"] for alert in status(cluster)["alerts"]]


def set_cleanup_policy(cluster, policy):
    entry = ConfigEntry("cleanup.policy", policy, incremental_operation=AlterConfigOpType.SET)
    admin, topic = (
        cluster.admin(),
        ConfigResource("topic", cluster.topic("pending"), incremental_configs=[entry]),
    )
    admin.incremental_alter_configs([topic])[topic].result()


def test_an_alert_shows_everywhere_and_the_runbook_deals_with_it(cluster):
    ensure_inputs(cluster)
    send_payments(cluster, range(4400))
    send_payments(cluster, range(4400, 5400), factor=100)
    options = "--learner", "goowe", "--time-field", "at", "--label-time-field", "at"
    with Process("worker", cluster, *options) as worker:
        wait_for(lambda: counts(cluster).get("learned") == 5400, "the stream")
        alerts = json.loads(run(cluster, "status", "--json").stdout)["alerts"]
        [alert] = (each for each in alerts if each["fields"] == ["amount"])
        assert (alert["kind"], alert["partition"]) == ("field_scale", 0)
        assert 4000 <= alert["learned_before"] <= 4400
        assert alert["message"] in run(cluster, "status").stdout
        assert alert in [
            each["alert"] | {"partition": 0} for each in read(cluster, "metrics") if each["alert"]
        ]
        wait_for(lambda: alert["message"] in worker.log, "the log")
        [address] = re.findall(r"dashboard is at (\S+)/", worker.log)
        with build_opener(ProxyHandler({})).open(f"{address}/metrics") as page:
            assert b'goowe_alert{field="amount",kind="field_scale",partition="0"} 1.0' in page.read()

        set_cleanup_policy(cluster, "compact")  # Kafka refuses DeleteRecords on such a topic.
        for block in re.findall(r"```sh\n(.*?)```", RUNBOOK, re.DOTALL):
            for line in block.strip().splitlines():
                done = run(cluster, *shlex.split(line)[1:])
                assert done.exit_code == 0, (line, done.output)
        total = status(cluster)["total"]
        assert 0 < total["learned"] <= 4000 and not total["paused"]
        wait_for(lambda: "state_not_trimmed" in open_kinds(cluster), "the refusal")

        set_cleanup_policy(cluster, "delete")
        send_payments(cluster, range(5400, 6400))
        wait_for(lambda: "field_scale" not in open_kinds(cluster), "the alert to clear")
        assert run(cluster, "model", "pause").exit_code == 0  # It takes a snapshot.
        wait_for(lambda: "state_not_trimmed" not in open_kinds(cluster), "the trimming")
        assert "The latest that have cleared:" in run(cluster, "status").stdout


def test_silence_is_noticed_with_no_records_at_all_and_is_not_raised_again_after_a_restart():
    driver, now = Driver("majority"), [1000.0]
    driver.send(
        *(each for i in range(50) for each in (row(i, 3000 * i), label(i, 1, 3000 * i))), row("last", 150_000)
    )

    def after(alerts, seconds):
        now[0] += seconds
        alerts.review(None)
        return [(report["alert"]["kind"], report["alert"]["state"]) for report in alerts.take_reports()]

    alerts = WorkerAlerts(driver.task, {}, lambda: now[0])
    assert after(alerts, 20) == []
    assert after(alerts, 10) == [("input_stopped", "open")]
    committed = alerts.added_to(driver.task.summary().to_record())
    assert "none for 30 seconds" in committed["alerts"][0]["message"]

    restarted = WorkerAlerts(driver.restart().task, committed, lambda: now[0])
    assert after(restarted, 60) == [] and restarted.added_to(driver.task.summary().to_record()) == committed
    driver.send(label("last", 1, 151_000))
    assert after(restarted, 1) == [("input_stopped", "ended")]


def test_every_kind_has_a_rule_and_a_section_of_the_runbook():
    rules = RULES.read_text()
    assert set(re.findall(r"^### (\w+)$", RUNBOOK, re.MULTILINE)) == KINDS.keys()
    assert sorted("|".join(re.findall(r'kind=~"(.*?)"', rules)).split("|")) == sorted(KINDS)
    assert set(re.findall(r"goowe_\w+", rules)) <= METRICS.keys()


@pytest.mark.skipif(not shutil.which("promtool"), reason="Prometheus's promtool is not on PATH")
def test_the_rules_fire_for_an_open_alert_and_for_one_between_two_scrapes(tmp_path):
    def firing(name, kind):
        query = f'count(ALERTS{{alertname="{name}",kind="{kind}",alertstate="firing"}})'
        return {"expr": query, "eval_time": "4m", "exp_samples": [{"labels": "{}", "value": 1}]}

    series = {
        'goowe_alert{job="a",partition="0",kind="field_scale",field="amount"}': "_ _ 1 1 1",
        'goowe_alerts_raised_total{job="a",partition="0",kind="field_scale"}': "0 0 1 1 1",
        'goowe_alerts_raised_total{job="a",partition="0",kind="scores"}': "0 0 0 1 1",
    }
    only_two = {
        "expr": 'count(ALERTS{alertstate="firing"})',
        "eval_time": "4m",
        "exp_samples": [{"labels": "{}", "value": 2}],
    }
    case = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [
            firing("GooweFieldChanged", "field_scale"),
            firing("GooweAlertCameAndWent", "scores"),
            only_two,
        ],
    }
    (tmp_path / "test.yaml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [case]}))
    subprocess.run(["promtool", "test", "rules", tmp_path / "test.yaml"], check=True)
