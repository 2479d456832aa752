"""The client's side of POST /predict."""

import threading
import time
from dataclasses import dataclass, fields
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import urlsplit

import orjson

from goowe.errors import GooweError

_PASSING = (429, 502, 503, 504)
_RETRY_SECONDS = 0.1


@dataclass(frozen=True)
class Answer:
    """`added` is None without a key, and False if the topic had the key's row already."""

    key: str | None
    label: str | None
    probabilities: dict[str, float]
    learned: int
    alert: bool
    reasons: list[dict[str, Any]]
    added: bool | None
    model: int


class Endpoint:
    """A worker's port, with one lasting connection for each thread that asks."""

    def __init__(self, url: str, token: str | None) -> None:
        self._url = urlsplit(url)
        if self._url.scheme not in ("http", "https") or not self._url.hostname:
            raise GooweError(f"predict_url must be like http://localhost:8081, not {url!r}.")
        self._path = self._url.path.rstrip("/").removesuffix("/predict") + "/predict"
        self._headers = {"Content-Type": "application/json"}
        if token:
            self._headers["Authorization"] = f"Bearer {token.strip()}"
        self._own = threading.local()

    def ask(self, body: bytes, seconds: float) -> list[Answer]:
        """Tries again through a hand-over, which is safe: a key adds its row once."""
        deadline, names = time.monotonic() + seconds, [field.name for field in fields(Answer)]
        while True:
            try:
                status, said = self._post(body, max(_RETRY_SECONDS, deadline - time.monotonic()))
            except (OSError, HTTPException) as error:
                status, said = HTTPStatus.SERVICE_UNAVAILABLE, b"%s." % str(error).encode()
            try:
                parsed = orjson.loads(said)
                if status == HTTPStatus.OK:
                    return [Answer(*(each[name] for name in names)) for each in parsed]
                cause = parsed["error"]
            except ValueError, LookupError, TypeError:
                cause = " ".join(said[:200].decode(errors="replace").split())
            if status not in _PASSING or time.monotonic() + _RETRY_SECONDS > deadline:
                raise GooweError(f"No prediction from {self._url.hostname}, port {self._url.port}: {cause}")
            time.sleep(_RETRY_SECONDS)

    def _post(self, body: bytes, seconds: float) -> tuple[int, bytes]:
        if (connection := getattr(self._own, "connection", None)) is None:
            kind = HTTPSConnection if self._url.scheme == "https" else HTTPConnection
            connection = self._own.connection = kind(self._url.hostname or "", self._url.port)
        connection.timeout = seconds
        try:
            if connection.sock is not None:
                connection.sock.settimeout(seconds)
            connection.request("POST", self._path, body, self._headers)
            response = connection.getresponse()
            return response.status, response.read()
        except BaseException:
            connection.close()
            raise
