"""A kernel is compiled again when anything that it depends on changes, and old folders go."""

import os
import subprocess
import sys

import pytest

from goowe.native import cache

RUN = """
import pathlib, sys, goowe
from goowe.native import cache
cache._SOURCES = pathlib.Path(sys.argv[1])
goowe.__path__.append(sys.argv[1] + "/goowe")
from goowe.upper.caller import answer
print(answer(), sum(answer.stats.cache_hits.values()))
"""


@pytest.fixture
def sources(tmp_path, monkeypatch):
    """A kernel that takes a constant from another folder, by way of a third module."""
    files = {
        "upper/caller": "from goowe.lower import middle\nfrom goowe.native.jit import kernel\n"
        "@kernel()\ndef answer():\n    return middle.VALUE\n",
        "lower/middle": "from goowe.lower.constant import (\n    VALUE,\n)\n",
        "lower/constant": "VALUE = 1\n",
        "native/jit": "",
    }
    for name, text in files.items():
        path = tmp_path / "goowe" / f"{name}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    monkeypatch.setenv("GOOWE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path


def test_a_change_in_a_module_of_another_folder_recompiles(sources):
    def answer_and_cache_hits():
        return subprocess.check_output([sys.executable, "-B", "-c", RUN, sources], text=True).split()

    assert answer_and_cache_hits() == ["1", "0"]
    assert answer_and_cache_hits() == ["1", "1"]
    (sources / "goowe/lower/constant.py").write_text("VALUE = 2\n")
    assert answer_and_cache_hits() == ["2", "0"]


def test_only_the_latest_versions_and_what_is_in_use_are_kept(tmp_path):
    versions = [tmp_path / f"upper.caller-{age}" for age in range(cache._VERSIONS_KEPT + 3)]
    used, unused = tmp_path / "lower.used-0", tmp_path / "lower.unused-0"
    for folder, days in *zip(versions, range(len(versions)), strict=True), (used, 29), (unused, 31):
        folder.mkdir()
        when = folder.stat().st_mtime - days * 86_400
        os.utime(folder, (when, when))
    cache._remove_old_folders(tmp_path, "upper.caller")
    assert set(tmp_path.iterdir()) == {*versions[: cache._VERSIONS_KEPT], used}
