"""A real Schema Registry on loopback: Apicurio, which serves Confluent's API."""

import http.client
import subprocess
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Self

from goowe.errors import GooweError
from goowe.sandbox.artifacts import registry_jar
from goowe.sandbox.children import LOOPBACK, Children, claim_port, java, last_error

_API = "/apis/ccompat/v6"
_START_SECONDS = 180


class LocalRegistry:
    """A context manager. `url` is what `--registry` takes. With no `folder` the schemas are temporary."""

    process: subprocess.Popen[bytes]

    def __init__(self, port: int = 0, folder: Path | None = None) -> None:
        self._folder = folder
        self.port = claim_port(port, "--registry-port")
        self.url = f"http://{LOOPBACK}:{self.port}{_API}"

    def __enter__(self) -> Self:
        options = [f"-Dquarkus.http.host={LOOPBACK}", f"-Dquarkus.http.port={self.port}"]
        if self._folder:
            database = (self._folder.resolve() / "registry" / "schemas").as_posix()
            options.append(f"-Dquarkus.datasource.jdbc.url=jdbc:h2:file:{database};WRITE_DELAY=0")
        command = java(384, *options, "-jar", registry_jar(), brief=True)
        with ExitStack() as on_failure:
            self._children = on_failure.enter_context(Children())
            self.log = self._children.folder() / "registry.log"
            self.process = self._children.start(command, self.log, cwd=self.log.parent)
            deadline = time.monotonic() + _START_SECONDS
            while not self._answers():
                if self.process.poll() is not None or time.monotonic() > deadline:
                    raise GooweError(f"The local registry did not start: {last_error(self.log)}")
                time.sleep(0.1)
            on_failure.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._children.close()

    def _answers(self) -> bool:
        with closing(http.client.HTTPConnection(LOOPBACK, self.port, timeout=10)) as connection:
            try:
                connection.request("GET", f"{_API}/subjects")
                return connection.getresponse().status == http.client.OK
            except OSError, http.client.HTTPException:
                return False
