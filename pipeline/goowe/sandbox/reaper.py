"""A script that outlives its parent for a moment, to clear up even after kill -9.

Standard input has a JSON line for each change: the process ids and folders that the parent would
leave behind. The end of the input means that the parent is gone.
"""

import contextlib
import json
import os
import shutil
import signal
import sys
import time


def main() -> None:
    pids, folders = [], []
    for line in sys.stdin:
        pids, folders = json.loads(line)
    for pid in pids:
        with contextlib.suppress(OSError):
            os.kill(pid, getattr(signal, "SIGKILL", signal.SIGTERM))
    if pids:
        time.sleep(0.3)
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main()
