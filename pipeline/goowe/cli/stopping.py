"""Ctrl-C and SIGTERM, for commands that tidy up before they stop."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

import click


def interrupt_on_sigterm() -> None:
    """Until the current command ends, SIGTERM raises KeyboardInterrupt."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    click.get_current_context().call_on_close(lambda: signal.signal(signal.SIGTERM, previous))


@contextmanager
def plain_interrupts() -> Iterator[None]:
    """Ctrl-C inside a call of confluent-kafka or Numba comes out as the cause of a SystemError."""
    try:
        yield
    except SystemError as error:
        cause: BaseException | None = error
        while isinstance(cause, SystemError):
            cause = cause.__cause__
        if isinstance(cause, KeyboardInterrupt):
            raise cause from None
        raise
