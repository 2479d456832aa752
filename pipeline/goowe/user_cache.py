"""The folder for what can be made or fetched again: compiled kernels, Kafka's jars and mapped rows."""

import atexit
import os
import shutil
import tempfile
from functools import cache
from pathlib import Path

import platformdirs


@cache
def cache_root() -> Path:
    """A folder that we can write to: the user's cache, or else one that lasts as long as the process."""
    root = Path(os.environ.get("GOOWE_CACHE_DIR") or platformdirs.user_cache_dir("goowe"))
    try:
        root.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=root).close()
    except OSError:
        root = Path(tempfile.mkdtemp(prefix="goowe-"))
        atexit.register(shutil.rmtree, root, ignore_errors=True)
    return root
