"""The examples of docs/models.md, and the comparison of the pipelines that they leave."""

import contextlib
import json
import os
import re
import shlex
import sys
from pathlib import Path
from unittest import mock

import pytest

from goowe.errors import GooweError
from goowe.kafka.settings import Cluster
from goowe.operations.versus import compare
from tests.worker.harness import delete_records, read, records, run_to_end, send


@pytest.fixture(scope="module")
def last_output(broker, tmp_path_factory):
    text = (Path(__file__).parents[2] / "docs/models.md").read_text()
    output = ""
    with contextlib.chdir(tmp_path_factory.mktemp("models")):
        for language, code in re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL):
            if language == "python":
                exec(code, {})
                continue
            for line in code.splitlines():
                with mock.patch.dict(os.environ, GOOWE_BROKER=broker):
                    output = run_to_end([sys.executable, "-m", *shlex.split(line)])
    return output


def test_the_examples_run_and_end_in_a_table_of_both(last_output):
    assert re.search(r"rival \(goowe-plus\) +trial \(goowe\)\nAll 2,999 rows\n  Precision of ", last_output)
    assert "The latest 750 rows" in last_output


def test_on_the_same_rows_the_scores_are_those_of_the_metrics_topics(broker, last_output):
    report = compare(Cluster(broker, "rival"), "trial")
    for name, scores in zip(("rival", "trial"), report["all"]["scores"], strict=True):
        total = read(Cluster(broker, name), "metrics")[-1]["total"]
        assert total["rows"] == report["all"]["rows"] == 2999  # The first had no answer.
        for measure in "accuracy", "kappa", "g_mean", "log_loss", "roc_auc", "pr_auc", "recall_by_class":
            assert scores[measure] == pytest.approx(total[measure])
    json.dumps(report, allow_nan=False)


def test_where_one_has_only_the_later_rows_both_are_scored_on_those(broker, last_output):
    live, rival, trial = (Cluster(broker, name) for name in ("live", "rival", "trial"))
    delete_records(trial, "predictions", records(trial, "predictions")[1234][1])
    truth = [label["label"] for label in read(live, "labels")]
    report = compare(rival, "trial")
    for span, first in ("all", 1234), ("latest_quarter", 1234 + (3000 - 1234) * 3 // 4):
        ours, theirs = (
            {
                number
                for number, said in zip(
                    range(2999, first - 1, -1), read(each, "predictions")[::-1], strict=False
                )
                if said["label"] == truth[number]
            }
            for each in (rival, trial)
        )
        assert report[span]["rows"] == 3000 - first
        found = [
            (round(each["accuracy"] * (3000 - first)), each["alone_right"]) for each in report[span]["scores"]
        ]
        assert found == [(len(ours), len(ours - theirs)), (len(theirs), len(theirs - ours))]


def test_what_cannot_be_compared_fairly_is_refused_with_the_cause(broker, last_output):
    rival = Cluster(broker, "rival")
    refusals = {
        ("live",): "after the warm start of live",
        ("nobody",): "No worker has run under the name nobody",
        ("rival",): "another pipeline's name",
        ("trial", "rival.predictions"): "no way to tell whose",
        ("trial", "elsewhere"): "no topic elsewhere",
    }
    for arguments, cause in refusals.items():
        with pytest.raises(GooweError, match=cause):
            compare(rival, *arguments)
    send(Cluster(broker, "trial"), "predictions", [("k", {"hello": 1})])
    with pytest.raises(GooweError, match="cannot be read as a prediction"):
        compare(rival, "trial")
