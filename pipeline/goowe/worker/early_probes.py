"""Answers the probes while a worker prepares, which may be a long wait for the registry or a compilation."""

import select
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from typing import Any


class _Starting(BaseHTTPRequestHandler):
    timeout = 2

    def do_GET(self) -> None:
        live = self.path.partition("?")[0] == "/live"
        self.send_response_only(200 if live else 503)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        self.end_headers()
        self.wfile.write(b"ok\n" if live else b"The worker is starting. Its log says what it waits for.\n")

    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def early_probes(listener: socket.socket) -> Iterator[None]:
    """Live, and not ready. Afterwards the listener is free for the worker's own pages."""
    ours, stop = socket.socketpair()

    def answer(connection: socket.socket, address: Any) -> None:
        with connection, suppress(OSError):
            _Starting(connection, address, None)  # type: ignore[arg-type]

    def serve() -> None:
        while ours not in select.select([listener, ours], [], [])[0]:
            with suppress(OSError):
                threading.Thread(target=answer, args=listener.accept(), daemon=True).start()

    listener.setblocking(False)
    thread = threading.Thread(target=serve, name="early-probes", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.close()
        thread.join()
        ours.close()
