"""Installing the peers, and talking to them. They live in our cache folder and are never our dependencies."""

import hashlib
import json
import shutil
import subprocess
import sys
import venv
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from goowe.user_cache import cache_root

MOA = "nz.ac.waikato.cms.moa:moa:2024.07.0"
RIVER = "river==0.28.0"
SAMLB = "samlb==0.6.0"
RUNNERS = Path(__file__).parent / "runners"

_POM = """<project><modelVersion>4.0.0</modelVersion><groupId>peer</groupId><artifactId>peer</artifactId>
<version>1</version><dependencies>{}</dependencies></project>"""
_DEPENDENCY = "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"


def _folder_for(names: Sequence[str]) -> Path:
    folder = cache_root() / "peers" / hashlib.sha256(" ".join(names).encode()).hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _program(name: str) -> str:
    return shutil.which(name) or sys.exit(
        f"The Java peers need JDK 25 and Maven 3.10, and {name} is not on the PATH."
    )


def classpath(*coordinates: str) -> str:
    """The jars of these Maven artifacts (group:artifact:version) and of all that they need."""
    listing = _folder_for(coordinates) / "classpath"
    if not listing.exists():
        print(f"Fetching {', '.join(coordinates)}", file=sys.stderr)
        dependencies = "".join(_DEPENDENCY.format(*coordinate.split(":")) for coordinate in coordinates)
        listing.with_name("pom.xml").write_text(_POM.format(dependencies))
        command = [_program("mvn"), "-q", "dependency:build-classpath", f"-Dmdep.outputFile={listing}"]
        subprocess.run(command, cwd=listing.parent, check=True, stdout=sys.stderr)
    return listing.read_text()


def java_command(source: Path, *coordinates: str, options: Sequence[str] = ()) -> list[str]:
    """The command that runs one Java source file against these artifacts."""
    return [_program("java"), *options, "-cp", classpath(*coordinates), str(source)]


def python_with(*requirements: str) -> str:
    """The interpreter of a virtual environment that holds these packages."""
    folder = _folder_for(requirements)
    python, ready = folder / "bin" / "python", folder / "ready"
    if not ready.exists():
        print(f"Installing {', '.join(requirements)}", file=sys.stderr)
        venv.create(folder, with_pip=True, clear=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *requirements], check=True, stdout=sys.stderr)
        ready.touch()
    return str(python)


class Peer:
    """A process that answers each line of tab-separated words with a line of JSON."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process = process

    def ask(self, *words: object) -> Any:
        assert self._process.stdin and self._process.stdout
        print(*words, sep="\t", file=self._process.stdin, flush=True)
        answer = self._process.stdout.readline()
        if not answer:
            sys.exit(f"The peer stopped when asked: {words}")
        return json.loads(answer)


@contextmanager
def running(command: Sequence[str]) -> Iterator[Peer]:
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Peer(process)
        finally:
            process.terminate()
