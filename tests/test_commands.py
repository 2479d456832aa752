"""The commands that need no broker."""

import json
import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from goowe import Classifier
from goowe.cli import main


def run(*arguments, fails=False, **environment):
    result = CliRunner().invoke(main, list(map(str, arguments)), env=environment, catch_exceptions=False)
    assert (result.exit_code != 0) == fails, result.output
    return result.stderr if fails else result.stdout


def summary(*arguments, **environment):
    return json.loads(run("evaluate", *arguments, "--json", **environment))


def test_help_loads_nothing_heavy():
    program = (
        "import sys; from goowe.cli import main; main(['--help'], standalone_mode=False); print(*sys.modules)"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert "evaluate" in loaded
    assert not {"numpy", "pyarrow", "numba", "confluent_kafka", "faust"} & set(loaded.split())


def test_the_command_line_beats_the_environment_which_beats_the_file(tmp_path):
    config = tmp_path / "goowe.toml"
    config.write_text('broker = "for-other-commands:1"\nlearner = "majority"\n[evaluate]\nlimit = 10\n')
    assert (summary("sea", "--config", config)["rows"], summary("sea", "--config", config)["learner"]) == (
        10,
        "majority",
    )
    assert summary("sea", "--config", config, GOOWE_LIMIT="20")["rows"] == 20
    assert summary("sea", "--config", config, "--limit", 30, GOOWE_LIMIT="20")["rows"] == 30
    config.write_text("limt = 10\n")
    assert "limt" in run("evaluate", "sea", "--config", config, fails=True)


def test_a_row_before_the_first_label_has_no_prediction_and_is_counted_apart(tmp_path):
    (tmp_path / "rows.csv").write_text("x,y\n1,a\n2,a\n3,b\n4,b\n")
    found = summary(tmp_path / "rows.csv", "--learner", "last-label", "--predictions", tmp_path / "said")
    assert (found["rows"], found["unscored_rows"], found["accuracy"]) == (4, 1, 2 / 3)
    assert (tmp_path / "said").read_text() == "\na\na\nb\n"


def test_with_a_default_label_evaluate_withholds_that_class_and_still_learns_it(tmp_path):
    lines = [f"{row % 10},{'fraud' if row % 10 == 0 else 'fine'}\n" for row in range(4000)]
    (tmp_path / "rows.csv").write_text("x,y\n" + "".join(lines))
    found = summary(tmp_path / "rows.csv", "--default-label", "fine", "--label-delay", 50)
    assert (found["classes"], found["refused_labels"]) == (2, 0)
    assert 3940 < found["learned"] < 3950
    assert found["recall_by_class"]["fraud"] > 0.9


def test_a_label_column_of_ids_is_refused_with_the_likely_cause(tmp_path):
    (tmp_path / "rows.csv").write_text("x,y\n" + "".join(f"1,id{row}\n" for row in range(3000)))
    assert "probably an id" in run("evaluate", tmp_path / "rows.csv", "--learner", "majority", fails=True)


def test_a_saved_model_knows_a_column_by_its_written_name(tmp_path):
    record = {"card": {"sum due": 9}}
    lines = [f"{row * 7 % 10},{'high' if row * 7 % 10 > 7 else 'low'}\n" for row in range(1500)]
    (tmp_path / "rows.csv").write_text("card.sum due,y\n" + "".join(lines))
    summary(tmp_path / "rows.csv", "--save", tmp_path / "model")
    model = Classifier.load(tmp_path / "model")
    assert (model.predict_one(record), model.predict_one({"other": 9})) == ("high", "low")


def test_with_no_writable_cache_the_kernels_go_to_a_temporary_folder(tmp_path):
    (tmp_path / "file").touch()
    program = "from goowe.user_cache import cache_root as root; (root() / 'x').touch(); print(root())"
    environment = os.environ | {"GOOWE_CACHE_DIR": str(tmp_path / "file" / "cache"), "TMPDIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, text=True, check=True
    )
    assert done.stdout.startswith(str(tmp_path / "goowe-"))
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_only_compare_loads_scipy(tmp_path):
    def imported(*arguments):
        command = [sys.executable, "-m", "goowe", *arguments, "sea", "--limit=50", "--learner=majority"]
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | {"PYTHONVERBOSE": "1"}, capture_output=True, check=True
        )
        return {name for name in ("scipy", "pandas") if f"import '{name}'".encode() in done.stderr}

    assert (imported("evaluate", "--save", "compare"), imported("compare", "-o", "out")) == (set(), {"scipy"})


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
def test_a_full_disk_is_one_line():
    command = [sys.executable, "-m", "goowe", "evaluate", "sea", "--limit=50", "--learner=majority"]
    with open("/dev/full", "w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode != 0
    assert "Error: Cannot write: No space left on device." in done.stderr
    assert "Traceback" not in done.stderr
