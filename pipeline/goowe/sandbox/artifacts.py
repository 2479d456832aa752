"""Java programs from Maven Central, fetched once into our cache."""

import shutil
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from goowe.errors import GooweError

KAFKA_VERSION = "4.4.0"
_REGISTRY_VERSION = "2.3.1.Final"

# From jgo's MavenContext to the artifacts to fetch.
_Choice = Callable[[Any], list[Any]]


def kafka_classpath() -> str:
    return str(_cached(f"kafka-{KAFKA_VERSION}", f"Apache Kafka {KAFKA_VERSION}", _kafka_jars) / "*")


def registry_jar() -> Path:
    folder = _cached(f"apicurio-{_REGISTRY_VERSION}", "Apicurio Registry", _registry_archive)
    return next(folder.rglob("*-runner.jar"))


def _kafka_jars(maven: Any) -> list[Any]:
    wanted = (f"org.apache.kafka:kafka_2.13:{KAFKA_VERSION}", "org.slf4j:slf4j-simple:1.7.36")
    roots, others = maven.resolver.resolve([maven.create_dependency(coordinate) for coordinate in wanted])
    needed = [*roots, *(other for other in others if other.scope in ("compile", "runtime"))]
    return [dependency.artifact for dependency in needed]


def _registry_archive(maven: Any) -> list[Any]:
    release = maven.project("io.apicurio", "apicurio-registry-app").at_version(_REGISTRY_VERSION)
    return [release.artifact(classifier="all", packaging="tar.gz")]


def _cached(name: str, title: str, choose: _Choice) -> Path:
    from goowe.user_cache import cache_root

    folder = cache_root() / name
    if folder.exists():
        return folder
    # The folder appears whole or not at all: jgo would take a file cut short by Ctrl-C for a good one.
    with tempfile.TemporaryDirectory(dir=folder.parent, ignore_cleanup_errors=True) as scratch:
        staged = Path(scratch, name)
        staged.mkdir()
        try:
            files = _download(title, choose, Path(scratch, "repository"))
        except (OSError, RuntimeError, ValueError) as error:
            raise GooweError(f"Cannot download {title} from Maven Central (needed once): {error}") from error
        for file in files:
            if file.suffix == ".jar":
                shutil.move(file, staged)
            else:
                with tarfile.open(file) as archive:
                    archive.extractall(staged)
        try:
            staged.rename(folder)
        except OSError:
            if not folder.exists():
                raise
    return folder


def _download(title: str, choose: _Choice, repository: Path) -> list[Path]:
    from jgo.maven import MavenContext, PythonResolver
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, SpinnerColumn, TextColumn

    console = Console(stderr=True)
    console.print(f"Downloading {title}. This happens once.", highlight=False)
    columns = SpinnerColumn(), TextColumn(title), BarColumn(), DownloadColumn()
    with Progress(*columns, console=console, transient=True) as progress:
        bar = progress.add_task(title, total=None)
        sizes: list[int] = []

        @contextmanager
        def on_file(name: str, size: int) -> Iterator[Callable[[int], None]]:
            sizes.append(size)
            if not name.endswith(".pom"):
                progress.update(bar, total=sum(sizes))
            yield lambda count: progress.advance(bar, count)

        maven = MavenContext(resolver=PythonResolver(progress_callback=on_file), repo_cache=repository)
        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(lambda artifact: artifact.resolve(), choose(maven)))
