"""How a command ends: Ctrl-C, SIGTERM and the exit itself.

Python raises KeyboardInterrupt in whatever line is running, and a library may turn it into another error,
drop it, or be left holding a lock. So a command whose usual end is Ctrl-C never has it raised at random.
"""

import atexit
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

_STOPS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def _handling(handler: Callable[..., Any], *numbers: int) -> Iterator[None]:
    with ExitStack() as restore:
        for number in numbers:
            # A shell's background job is meant to ignore Ctrl-C.
            if signal.getsignal(number) != signal.SIG_IGN:
                restore.callback(signal.signal, number, signal.signal(number, handler))
        yield


def interrupt_on_sigterm() -> AbstractContextManager[None]:
    return _handling(signal.default_int_handler, signal.SIGTERM)


def exit_on_interrupt() -> AbstractContextManager[None]:
    """For work that leaves nothing to tidy up."""
    return _handling(lambda *_: os._exit(0), signal.SIGINT)


@contextmanager
def interrupts_only_in_pauses() -> Iterator[Callable[[float], None]]:
    """Gives a sleep that then raises KeyboardInterrupt if a signal has come. A second one raises at once."""
    asked = False

    def note(*_: object) -> None:
        nonlocal asked
        if asked:
            raise KeyboardInterrupt
        asked = True

    def pause(seconds: float) -> None:
        time.sleep(seconds)
        if asked:
            raise KeyboardInterrupt

    with _handling(note, *_STOPS):
        yield pause
    pause(0)


@contextmanager
def plain_interrupts() -> Iterator[None]:
    """An error that Ctrl-C set off inside a library comes out as the KeyboardInterrupt."""
    try:
        yield
    except Exception as error:
        earlier = error.__context__
        while isinstance(earlier, Exception):
            earlier = earlier.__context__
        if isinstance(earlier, KeyboardInterrupt):
            raise earlier from None
        raise


@contextmanager
def exit_without_teardown() -> Iterator[None]:
    """For a whole process. If threads outlive it, it exits once the other exit handlers have run.

    The Kafka clients of such threads stay open, and librdkafka crashes if it brings one of them an answer
    after Python has been torn down.
    """
    status = 1

    def leave() -> None:
        if any(thread.daemon for thread in threading.enumerate()):
            sys.stdout.flush()
            os._exit(status)

    atexit.register(leave)
    try:
        yield
        status = 0
    except SystemExit as ending:
        status = ending.code if isinstance(ending.code, int) else int(ending.code is not None)
        raise
