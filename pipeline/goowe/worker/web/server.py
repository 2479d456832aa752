"""Our routes on Faust's web server."""

import asyncio
import ipaddress
import logging
import os
import socket
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import orjson
from aiohttp.web import HTTPForbidden, Request, Response, StreamResponse, middleware
from prometheus_client.exposition import choose_encoder

from goowe.errors import GooweError
from goowe.worker.context import Context
from goowe.worker.web.health import Health
from goowe.worker.web.metrics import new_registry
from goowe.worker.web.state import Overview, state

if TYPE_CHECKING:
    from goowe.worker.faust.app import Worker

log = logging.getLogger(__name__)

Handler = Callable[[Request], Awaitable[StreamResponse]]

_FILES = {
    "/": ("dashboard.html", "text/html"),
    "/dashboard.css": ("dashboard.css", "text/css"),
    **{f"/{name}.js": (f"{name}.js", "text/javascript") for name in ("dashboard", "panels", "charts", "dom")},
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "Server": "goowe",
}


def listen(host: str, port: int) -> socket.socket:
    """Called before anything slow, so that a port in use is told at once."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise GooweError(
            f"Cannot listen on {host}, port {port}: {cause.lower()}. See --web-host and --web-port."
        ) from None


def add_pages(worker: Worker, listener: socket.socket) -> None:
    """They are served from when the worker's app starts."""
    web: Any = worker.app.web
    health, (address, port, *_) = Health(worker), listener.getsockname()
    web.listener = listener
    for path, handler in _handlers(worker.context, health).items():
        web.web_app.router.add_get(path, handler)
    web.web_app.on_response_prepare.append(_add_headers)
    if _is_loopback(address):
        web.web_app.middlewares.append(_only_for_local_names(worker.context.options.web_host))
    threading.Thread(target=health.poll_lag, name="health", daemon=True).start()
    log.info("The dashboard is at http://%s:%d/", f"[{address}]" if ":" in address else address, port)


def _handlers(context: Context, health: Health) -> dict[str, Handler]:
    registry, overview = new_registry(context, health), Overview(context.options.cluster)
    pool = ThreadPoolExecutor(1, "page")  # Not the loop's own, which the worker needs.

    async def live(_: Request) -> Response:
        return _probe(health.check().stalls)

    async def ready(_: Request) -> Response:
        stalls, waits = health.check()
        return _probe(stalls + waits)

    async def metrics(request: Request) -> Response:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return Response(body=encode(registry), headers={"Content-Type": content_type})

    async def dashboard_state(request: Request) -> Response:
        chosen, latest_only = request.query.get("model", ""), "latest" in request.query
        facts = await asyncio.wrap_future(pool.submit(state, overview, health, chosen, latest_only))
        return Response(body=orjson.dumps(facts), content_type="application/json")

    pages = {path: _file(*file) for path, file in _FILES.items()}
    return pages | {"/live": live, "/ready": ready, "/metrics": metrics, "/state": dashboard_state}


def _probe(faults: list[str]) -> Response:
    return Response(status=503 if faults else 200, text="\n".join(faults or ["ok"]) + "\n")


def _file(name: str, content_type: str) -> Handler:
    body = files(__package__).joinpath(name).read_bytes()

    async def serve(_: Request) -> Response:
        return Response(body=body, content_type=content_type, charset="utf-8")

    return serve


async def _add_headers(_: Request, response: StreamResponse) -> None:
    response.headers.update(_HEADERS)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _only_for_local_names(own_name: str) -> Any:
    """Any web site can point a name of its own at 127.0.0.1, and would then be let to read our pages."""

    @middleware
    async def check_host(request: Request, handler: Handler) -> StreamResponse:
        host = request.headers.get("Host", "localhost").lower()
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if name != own_name.lower() and not _is_loopback(name):
            raise HTTPForbidden(text="This worker answers only as localhost. See --web-host.\n")
        return await handler(request)

    return check_host
