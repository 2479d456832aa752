import csv
import html
import json
import os
import re

import numpy as np
import pytest
from click.testing import CliRunner

from goowe.cli import main
from goowe.evaluation import runs
from goowe.evaluation.papers import ensds_study, goowe_study
from goowe.evaluation.runs import open_stream
from goowe.evaluation.tables import printed_scores
from goowe.learners import create_learner

LEARNERS = ["--learner", "majority", "--learner", "naive-bayes", "--learner", "aue2:members=3,chunk-size=100"]


def goowe(*arguments, succeeds=True):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert (result.exit_code == 0) == succeeds, result.output
    return result


def compare(folder, *arguments, jobs=1):
    log = goowe("compare", *arguments, "-o", folder, "--jobs", jobs).stderr
    with (folder / "results.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file)), (folder / "report.html").read_text(encoding="utf-8"), log


def write_stream(path, rows):
    values = np.random.default_rng(0).random(rows)
    path.write_text("y,x\n" + "".join(f"{'ab'[int(value > 0.5)]},{value}\n" for value in values))


def test_a_comparison_gives_the_figures_of_evaluate_with_tests_and_charts(tmp_path):
    common = ["--limit", 7000, "--label-delay", 30]
    rows, page, _ = compare(tmp_path, "tree", "sea", *LEARNERS, "--seeds", 2, *common)
    assert len(rows) == 12 and len({row["accuracy"] for row in rows}) == 12
    settings = ["--set", "members=3", "--set", "chunk_size=100"]
    alone = json.loads(
        goowe("evaluate", "sea", "--learner", "aue2", *settings, "--seed", 2, *common, "--json").stdout
    )
    for measure in ["rows", "accuracy", "kappa", "log_loss", "roc_auc"]:
        assert float(rows[-1][measure]) == alone[measure]
    for expected in ["Friedman", "Critical difference", "Wilcoxon", "ANOVA F", "Drift at row 6,250"]:
        assert expected in page
    assert page.count("<figure") == 3 + 2 * 2 and not re.search(r"<script|src=|http|\bnan\b", page)
    assert "the learners differ" not in page  # Two streams cannot show that of three learners.
    assert re.search(r"\d kB <small>", page) and not re.search(r"\binf\b|>0\.000 ", page)


def test_a_comparison_takes_labels_at_their_times_and_names_the_label_and_a_leak(tmp_path):
    lines = (f"{1_700_000_000 + 3600 * row},{row % 7 // 5},{'ab'[row % 7 // 5]}\n" for row in range(900))
    (file := tmp_path / "rows.csv").write_text("time,refunded,y\n" + "".join(lines))
    options = [file, "--time-column", "time", "--label-delay", "7d", "--learner", "naive-bayes"]
    (row,), page, _ = compare(tmp_path, *options)
    alone = json.loads(goowe("evaluate", *options, "--json").stdout)
    assert (row["label_delay"], row["unscored_rows"], float(row["log_loss"])) == (
        "7d",
        "169",
        alone["log_loss"],
    )
    assert "the label is 'y'. Likely leak: 'refunded'" in html.unescape(page)


def test_the_curve_averages_to_the_accuracy(tmp_path):
    compare(tmp_path, "sea", "--learner", "naive-bayes", "--limit", 5000)
    (result,) = (json.loads(path.read_text()) for path in (tmp_path / "runs").iterdir())
    rows, accuracy, nbytes = np.transpose(result["curve"])
    assert (rows[-1], nbytes.max()) == (5000, result["peak_bytes"])
    assert accuracy.mean() == pytest.approx(result["accuracy"], abs=1e-4)


def test_only_the_runs_that_are_new_damaged_or_out_of_date_are_done_again(tmp_path):
    write_stream(file := tmp_path / "rows.csv", 500)
    arguments = [tmp_path / "out", file, "sine", "--target", "y", "--limit", 1000]
    first, _, log = compare(*arguments, *LEARNERS[:4])
    assert log.startswith("0 of 4 runs")
    again, _, log = compare(*arguments, *LEARNERS)
    assert log.startswith("4 of 6 runs") and all(row in again for row in first)
    next((tmp_path / "out" / "runs").iterdir()).write_text('{"accur')
    assert compare(*arguments, *LEARNERS)[2].startswith("5 of 6 runs")
    write_stream(file, 600)
    rows, _, log = compare(*arguments, *LEARNERS)
    assert log.startswith("3 of 6 runs") and rows[0]["rows"] == "600"


def test_a_change_anywhere_in_the_code_runs_everything_again(tmp_path, monkeypatch):
    (code := tmp_path / "code" / "task").mkdir(parents=True)
    assert [package.name for package in runs._PACKAGES] == ["goowe", "goowe_replay"]
    monkeypatch.setattr(runs, "_PACKAGES", [code.parent])
    logs = []
    for text in ("one", "one", "two"):
        (code / "any.py").write_text(text)
        logs.append(compare(tmp_path, "sea", "--limit", 500, *LEARNERS[:2])[2][:6])
    assert logs == ["0 of 1", "1 of 1", "0 of 1"]


def test_several_processes_give_the_same_results_as_one(tmp_path):
    one, two = (compare(tmp_path / str(n), "sea", "--limit", 2000, *LEARNERS, jobs=n)[0] for n in (1, 2))
    for row in one + two:
        del row["cpu_seconds_per_row"]
    assert one == two


@pytest.mark.skipif(os.name == "nt", reason="the file's name is not legal on Windows")
def test_a_files_name_stays_text_in_the_page_the_csv_and_the_terminal(tmp_path):
    write_stream(file := tmp_path / "=1+<img a>\x1b[2J.csv", 50)
    arguments = [file, "--target", "y", *LEARNERS[:2]]
    rows, page, _ = compare(tmp_path, *arguments)
    assert rows[0]["stream"].startswith("'=1") and "<img" not in page and "&lt;img" in page
    assert "?[2J" in goowe("compare", *arguments, "-o", tmp_path).stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "SOURCE"),
        (["-"], "save the input"),
        (["sea", "--study", "goowe"], "its own streams"),
        (["sea", "nothing", "--learner", "tree"], "no file or stream"),
        (["sea", "--learner", "forest"], "no learner 'forest'"),
        (["sea", "--learner", "aue2:members"], "NAME=VALUE"),
        (["--study", "ensds", "--data", "."], "one file named SEA_training_class"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(tmp_path, arguments, cause):
    assert cause in goowe("compare", *arguments, "-o", tmp_path / "out", succeeds=False).stderr
    assert not (tmp_path / "out").exists()


def test_the_ensds_study_runs_without_files(tmp_path):
    rows, page, _ = compare(tmp_path, "--study", "ensds", "--limit", 3000)
    assert {row["learner"] for row in rows} == {"ensds", "learn-nse"} and len(rows) == 12
    assert "IBM is left out" in page and float(rows[0]["accuracy"]) > 0.8


def test_the_goowe_study_has_a_printed_figure_for_every_cell(tmp_path):
    for name in ["covtype.csv", "poker.arff", "elec.arff", "airlines.csv"]:
        (tmp_path / name).touch()
    study = goowe_study(tmp_path, (1, 2), None)
    assert [printed_scores(each, "accuracy").shape for each in study.sections] == [(20, 9), (19, 8), (19, 4)]
    for *_, run in study.runs():
        if run.source == "TREE-F":
            assert create_learner(run.learner, run.settings).settings["members"] in (6, 10, 25)


def test_the_studies_open_the_published_files(shared):
    study = goowe_study(shared / "data", (1,), 100)
    streams = {stream.label: run for _, stream, _, run in study.runs()}
    streams |= {section.title: run for section, _, _, run in ensds_study(shared / "data", (1,), 100).runs()}
    widths = {"CoverType": 54, "PokerHand": 10, "Airlines": 7, "SEA": 3, "IBM": 6}
    assert {
        name: next(open_stream(streams[name]).batches()).features.num_columns for name in widths
    } == widths
