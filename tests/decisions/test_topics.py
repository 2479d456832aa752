"""Alerts and reasons through a real broker."""

import io
import json
import signal
import time

import avro.io
import avro.schema
import numpy as np
from click.testing import CliRunner

from goowe.cli import main
from goowe.records.write import load_schema
from tests.worker.harness import Process, catch_up, counts, goowe, read, records, send, wait_for

HOUR = 3_600_000


def test_a_killed_worker_gives_the_alerts_and_reasons_of_a_backtest_and_old_readers_read_them(
    cluster, tmp_path
):
    source = ["sea", "--limit", 3000, "--label-delay", 50]
    rule = ["--alert-class", "groupA", "--alert-budget", "2%", "--explain", "alerts"]
    rule += ["--learner", "naive-bayes"]
    scores = tmp_path / "scores.jsonl"
    CliRunner().invoke(
        main, list(map(str, ["evaluate", *source, *rule, "--scores", scores])), catch_exceptions=False
    )
    expected = [(row["alert"], row["reasons"]) for row in map(json.loads, scores.read_text().splitlines())]
    with (
        Process("worker", cluster, *rule, "--session-timeout", "2s") as worker,
        Process("replay", cluster, *source, "--rate", 1000) as replay,
    ):
        wait_for(lambda: counts(cluster).get("learned", 0) > 500, "some labels")
        worker.end(signal.SIGKILL)
        assert replay.process.wait(60) == 0
    catch_up(cluster)  # The rule is in the checkpoint.

    predictions, alerts = read(cluster, "predictions"), read(cluster, "alerts")
    assert [(each["alert"], each["reasons"]) for each in predictions] == expected
    assert alerts == [each for each in predictions if each["alert"]]
    assert 40 < len(alerts) < 80 and all(each["reasons"] for each in alerts[10:])
    assert read(cluster, "metrics")[-1]["decisions"]["alerts"] == len(alerts)
    assert goowe("tail", cluster, "alerts", "--exit-at-end").count("\n") == len(alerts)

    old = json.loads(load_schema("prediction"))
    old["fields"] = [field for field in old["fields"] if field["name"] not in ("alert", "reasons")]
    reader = avro.io.DatumReader(*map(avro.schema.parse, (load_schema("prediction"), json.dumps(old))))
    *_, value, _ = records(cluster, "alerts")[-1]
    assert reader.read(avro.io.BinaryDecoder(io.BytesIO(value[10:]))).items() < alerts[-1].items()


def test_several_models_share_one_budget(cluster):
    random, options = np.random.default_rng(0), ["--learner", "naive-bayes", "--output-format", "json"]
    goowe("worker", cluster, "--until-caught-up", "--models", 3, *options)
    start = (int(time.time()) // 3600 - 7) * HOUR
    times, amounts = start + np.arange(9000) * HOUR // 1500, random.normal(size=9000)
    rows = list(zip(map(str, range(9000)), amounts.tolist(), times.tolist(), strict=True))
    send(cluster, "features", [(key, {"amount": amount}, when) for key, amount, when in rows])
    send(cluster, "labels", [(key, {"label": amount > 1.5}, when + 1) for key, amount, when in rows])
    catch_up(cluster, *options, "--alert-class", "true", "--alert-budget", "90/hour")
    hours = np.bincount([(each["time"] - start) // HOUR for each in read(cluster, "alerts")])
    assert np.abs(hours[1:] - 90).max() <= 20
