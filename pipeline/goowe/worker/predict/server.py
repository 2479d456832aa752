"""The HTTP side of /predict, on a thread of its own, so that no fetch or dashboard stands in its queue."""

import asyncio
import hmac
import logging
import os
import socket
import threading
import time
from http import HTTPStatus
from importlib.resources import files
from typing import Any, Self

import orjson
from aiohttp import web

from goowe.errors import GooweError
from goowe.worker.predict.requests import MOST_BODY_BYTES, NotNow, Refusal, read_request
from goowe.worker.predict.routing import is_loopback, url
from goowe.worker.predict.service import PASSED_ON, Service

log = logging.getLogger(__name__)

_MOST_REQUESTS = 256
_MOST_BYTES = 16 * MOST_BODY_BYTES  # Of all bodies together. Parsed, they take some tens of times as much.
_BODY_SECONDS = 5
_CLOSING_SECONDS = 2
_HEADERS = {"Server": "goowe", "X-Content-Type-Options": "nosniff"}
_REFUSAL_HEADERS: dict[int, dict[str, str]] = {
    HTTPStatus.UNAUTHORIZED: {"WWW-Authenticate": "Bearer"},
    HTTPStatus.METHOD_NOT_ALLOWED: {"Allow": "POST"},
    HTTPStatus.TOO_MANY_REQUESTS: {"Retry-After": "1"},
    HTTPStatus.SERVICE_UNAVAILABLE: {"Retry-After": "1"},
}


class PredictServer:
    """It listens from when it is made, and refuses requests until it is given its `service`."""

    def __init__(self, host: str, port: int, token: str | None) -> None:
        self.service: Service | None = None
        self._listener = _listen(host, port, token)
        self.address: tuple[str, int] = self._listener.getsockname()[:2]
        self._token = token and token.encode()
        self._description = files("goowe_schemas").joinpath("predict.openapi.json").read_bytes()
        self._requests = self._bytes = 0
        self._loop, self._closing = asyncio.new_event_loop(), asyncio.Event()
        self._thread = threading.Thread(
            target=lambda: self._loop.run_until_complete(self._serve()), name="predict", daemon=True
        )

    def __enter__(self) -> Self:
        self._thread.start()
        log.info("Requests are answered at %s", url(*self.address))
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join(_CLOSING_SECONDS + 1)

    async def _serve(self) -> None:
        # A client's malformed HTTP is no news for our log.
        quiet = logging.getLogger(f"{__name__}.http")
        quiet.setLevel(logging.DEBUG if log.isEnabledFor(logging.DEBUG) else logging.CRITICAL)
        handler = web.Server(self._handle, access_log=None, logger=quiet, auto_decompress=False)
        server = await self._loop.create_server(handler, sock=self._listener, backlog=1024)
        await self._closing.wait()
        server.close()
        deadline = time.monotonic() + _CLOSING_SECONDS
        while self._requests and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
        if self.service is not None:
            await self.service.close()

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        try:
            if request.path == "/openapi.json" and request.method in ("GET", "HEAD"):
                return web.Response(body=self._description, content_type="application/json", headers=_HEADERS)
            self._admit(request)
            return _response(HTTPStatus.OK, await self._answer(request), {})
        except Refusal as refusal:
            return _response(
                refusal.status, {"error": str(refusal)}, _REFUSAL_HEADERS.get(refusal.status, {})
            )
        except Exception:
            log.exception("A request failed. Please report this.")
            return _response(HTTPStatus.INTERNAL_SERVER_ERROR, {"error": "The worker's log says how."}, {})

    def _admit(self, request: web.BaseRequest) -> None:
        if request.path != "/predict":
            raise Refusal(HTTPStatus.NOT_FOUND, "This port has POST /predict and GET /openapi.json.")
        if request.method != "POST":
            raise Refusal(HTTPStatus.METHOD_NOT_ALLOWED, "Use POST. See /openapi.json.")
        if self._token:
            scheme, _, given = request.headers.get("Authorization", "").partition(" ")
            is_ours = hmac.compare_digest(given.strip().encode(errors="surrogateescape"), self._token)
            if scheme.lower() != "bearer" or not is_ours:
                raise Refusal(HTTPStatus.UNAUTHORIZED, "Send the header Authorization: Bearer TOKEN.")
        elif "Origin" in request.headers:  # Any web page could else make a browser add rows.
            raise Refusal(HTTPStatus.FORBIDDEN, "A browser's requests need a worker with --predict-token.")
        if request.headers.get("Content-Encoding", "identity") != "identity":
            raise Refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "Send the body uncompressed.")

    async def _answer(self, request: web.BaseRequest) -> Any:
        # Passed on, a body may have grown: numbers are spelled anew, and rows get their key fields.
        passed_on = request.headers.get(PASSED_ON)
        most = 4 * MOST_BODY_BYTES if passed_on else MOST_BODY_BYTES
        if (request.content_length or 0) > most:
            raise _too_large()
        size = most if request.content_length is None else request.content_length
        if self._requests == _MOST_REQUESTS or self._bytes + size > _MOST_BYTES:
            raise Refusal(HTTPStatus.TOO_MANY_REQUESTS, "Too many requests are waiting already.")
        self._requests, self._bytes = self._requests + 1, self._bytes + size
        try:
            rows, is_list = read_request(await _body(request, size))
            if self.service is None:
                raise NotNow("The worker is starting. Its log says what it waits for.")
            answers = await self.service.answer(rows, passed_on)
        finally:
            self._requests, self._bytes = self._requests - 1, self._bytes - size
        return answers if is_list else answers[0]


async def _body(request: web.BaseRequest, most: int) -> bytes:
    if request.headers.get("Expect", "").lower() == "100-continue":
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    body, deadline = bytearray(), time.monotonic() + _BODY_SECONDS
    try:
        body += request.content.read_nowait()
        while len(body) <= most and not request.content.at_eof():
            async with asyncio.timeout_at(deadline):
                body += await request.content.readany()
    except TimeoutError:
        raise Refusal(HTTPStatus.REQUEST_TIMEOUT, f"The body took over {_BODY_SECONDS} seconds.") from None
    except OSError, web.RequestPayloadError:
        raise Refusal(HTTPStatus.BAD_REQUEST, "The body is cut short.") from None
    if len(body) > most:
        raise _too_large()
    return bytes(body)


def _too_large() -> Refusal:
    return Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"A body may have up to {MOST_BODY_BYTES} bytes.")


def _response(status: int, said: Any, headers: dict[str, str]) -> web.Response:
    body = orjson.dumps(said)
    return web.Response(status=status, body=body, content_type="application/json", headers=_HEADERS | headers)


def _listen(host: str, port: int, token: str | None) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host or "0.0.0.0", port, type=socket.SOCK_STREAM)[0]
        if not token and not is_loopback(str(address[0])):
            raise GooweError(
                f"--predict-host {host} lets other machines ask the model and add rows, so it needs a token: "
                "set GOOWE_PREDICT_TOKEN."
            )
        return socket.create_server(address[:2], family=family)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise GooweError(
            f"Cannot listen on {host}, port {port}: {cause.lower()}. See --predict-host and --predict-port."
        ) from None
