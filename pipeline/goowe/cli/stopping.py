"""SIGTERM as Ctrl-C, for commands that tidy up before they stop."""

import signal

import click


def interrupt_on_sigterm() -> None:
    """Until the current command ends, SIGTERM raises KeyboardInterrupt."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    click.get_current_context().call_on_close(lambda: signal.signal(signal.SIGTERM, previous))
