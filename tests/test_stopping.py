"""Ctrl-C and the exit, at the moments where they go wrong."""

import signal
import socket
import subprocess
import sys

import pytest

from goowe.stopping import interrupts_only_in_pauses

PROGRAM = """
import os, signal, threading, time
from goowe.cli import main
import {module}

def ctrl_c():
    signal.raise_signal(signal.SIGINT)

def while_a_lock_is_let_go(*_, **__):
    with (lock := threading.RLock()):
        lock.release()
        ctrl_c()

def under_a_c_function(*_, **__):
    try:
        ctrl_c()
    except KeyboardInterrupt as error:
        raise SystemError("returned a result with an exception set") from error

def in_a_finaliser(*_, **__):
    type("Finalised", (), dict(__del__=lambda _: ctrl_c()))()
    os._exit(3)

def never(*_, **__):
    raise RuntimeError("a real fault")

{module}.{name} = {moment}
main({arguments})
"""


def ending(target, moment, *arguments):
    module, _, name = target.rpartition(".")
    program = PROGRAM.format(module=module, name=name, moment=moment, arguments=arguments)
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    return done.returncode, done.stderr.strip()


@pytest.mark.parametrize("moment", ["while_a_lock_is_let_go", "under_a_c_function", "in_a_finaliser"])
def test_tail_ends_quietly_wherever_ctrl_c_lands(moment):
    assert ending("goowe.kafka.reading.Reader", moment, "tail", "metrics") == (0, "")


@pytest.mark.parametrize("moment", ["while_a_lock_is_let_go", "under_a_c_function"])
def test_an_error_that_ctrl_c_set_off_is_no_traceback(moment):
    assert ending("goowe_replay.open_source", moment, "replay", "sea") == (1, "Aborted!")


def test_a_dump_that_ctrl_c_cuts_short_fails():
    command = "tail", "metrics", "--exit-at-end"
    assert ending("goowe.kafka.reading.Reader", "under_a_c_function", *command) == (1, "Aborted!")


def test_an_error_without_ctrl_c_is_shown():
    assert "a real fault" in ending("goowe_replay.open_source", "never", "replay", "sea")[1]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize(("signals", "steps"), [(1, ["work", "more work"]), (2, ["work"])])
def test_a_signal_waits_for_the_next_pause_and_a_second_one_does_not(number, signals, steps):
    done, before = [], signal.getsignal(number)
    with pytest.raises(KeyboardInterrupt), interrupts_only_in_pauses() as pause:
        pause(0)
        done.append("work")
        for _ in range(signals):
            signal.raise_signal(number)
        done.append("more work")
        pause(0)
        done.append("too much")
    assert (done, signal.getsignal(number)) == (steps, before)


def test_a_signal_after_the_last_pause_is_not_lost():
    with pytest.raises(KeyboardInterrupt), interrupts_only_in_pauses():
        signal.raise_signal(signal.SIGINT)


# The request times out while the C library's exit dawdles, which is after Python's teardown.
LATE_ANSWER = """
import atexit, ctypes, sys, threading, time
from confluent_kafka import TopicCollection
from confluent_kafka.admin import AdminClient
import goowe.__main__

def command(**_):
    admin = AdminClient(dict([("bootstrap.servers", sys.argv[1]), ("log_level", 0)]))
    threading.Thread(target=lambda _: time.sleep(60), args=[admin], daemon=True).start()
    admin.describe_topics(TopicCollection(["any"]), request_timeout=1)
    libc = ctypes.CDLL(None)
    libc["__cxa_atexit"](libc.sleep, ctypes.c_void_p(3), None)
    atexit.register(print, "tidied")
    sys.exit(int(sys.argv[2]))

goowe.__main__.main = command
goowe.__main__.run()
"""


@pytest.mark.parametrize("status", [0, 2])
def test_an_answer_from_kafka_during_the_exit_does_not_crash_it(status):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        command = [sys.executable, "-c", LATE_ANSWER, f"127.0.0.1:{closed.getsockname()[1]}", str(status)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (status, "tidied\n")
