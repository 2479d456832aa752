"""`goowe` commands as real processes, forked from one that has loaded the libraries and kernels.

That loading is most of what a short command costs, and the tests run hundreds. The tutorial, the story and
the guides start theirs as a user does.
"""

import contextlib
import multiprocessing
import os
import signal
import subprocess
import threading
import time

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["tests.worker.preloaded"])
_lock = threading.Lock()  # To start one child polls the others, and a status can be read only once.


def _run(*arguments):
    from tests.worker.preloaded import run_command

    run_command(*arguments)


class Forked:
    """As much of `subprocess.Popen` as the tests use. `output` and `errors` are the paths of files."""

    def __init__(self, words, output, errors):
        self._words = words
        self._child = _context.Process(target=_run, args=(words, dict(os.environ), output, errors))
        with _lock:
            self._child.start()
        self.pid = self._child.pid

    def poll(self):
        with _lock:
            return self._child.exitcode

    returncode = property(poll)

    def wait(self, timeout=240):
        deadline = time.monotonic() + timeout
        while (status := self.poll()) is None:
            if time.monotonic() > deadline:
                self.send_signal(signal.SIGKILL)
                raise subprocess.TimeoutExpired(self._words, timeout)
            time.sleep(0.02)
        return status

    def send_signal(self, how):
        if self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, how)

    def terminate(self):
        self.send_signal(signal.SIGTERM)
