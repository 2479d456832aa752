"""Java programs from Maven Central, fetched once into our cache."""

import shutil
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from goowe.errors import GooweError

KAFKA_VERSION = "4.4.0"
_KAFKA = (f"org.apache.kafka:kafka_2.13:{KAFKA_VERSION}", "org.slf4j:slf4j-simple:1.7.36")
_REGISTRY_VERSION = "2.3.1.Final"
_REGISTRY = f"io.apicurio:apicurio-registry-app:tar.gz:all:{_REGISTRY_VERSION}"


def kafka_classpath() -> str:
    return str(_cached(f"kafka-{KAFKA_VERSION}", f"Apache Kafka {KAFKA_VERSION}", _KAFKA, True) / "*")


def registry_jar() -> Path:
    folder = _cached(f"apicurio-{_REGISTRY_VERSION}", "Apicurio Registry", (_REGISTRY,), False)
    return next(folder.rglob("*-runner.jar"))


def _cached(name: str, title: str, coordinates: tuple[str, ...], transitive: bool) -> Path:
    from goowe.jit import cache_root

    folder = cache_root() / name
    if folder.exists():
        return folder
    # The folder appears whole or not at all: jgo would take a file cut short by Ctrl-C for a good one.
    with tempfile.TemporaryDirectory(dir=folder.parent, ignore_cleanup_errors=True) as scratch:
        staged = Path(scratch, name)
        staged.mkdir()
        try:
            files = _download(title, coordinates, transitive, Path(scratch, "repository"))
        except (OSError, RuntimeError, ValueError) as error:
            raise GooweError(f"Cannot download {title} from Maven Central (needed once): {error}") from error
        for file in files:
            if file.suffix == ".jar":
                shutil.move(file, staged)
            else:
                with tarfile.open(file) as archive:
                    archive.extractall(staged, filter="data")
        try:
            staged.rename(folder)
        except OSError:
            if not folder.exists():
                raise
    return folder


def _download(title: str, coordinates: tuple[str, ...], transitive: bool, repository: Path) -> list[Path]:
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
        wanted = [maven.create_dependency(coordinate) for coordinate in coordinates]
        if transitive:
            roots, others = maven.resolver.resolve(wanted)
            wanted = [*roots, *(other for other in others if other.scope in ("compile", "runtime"))]
        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(lambda dependency: dependency.artifact.resolve(), wanted))
