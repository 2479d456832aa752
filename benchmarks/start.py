"""How long small commands take, from the shell to their end, with warm caches.

python -m benchmarks.start [--first OTHER_GOOWE]

With --first, also the first `goowe evaluate` on a new machine, beside that of another installation.
"""

import argparse
import json
import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.contenders import GOOWE
from benchmarks.scaling import command, timed


def first_run(program: list[str], file: Path) -> float:
    """With an empty cache, so that it compiles all that it needs."""
    with tempfile.TemporaryDirectory() as cache:
        run = partial(
            subprocess.run, check=True, capture_output=True, env=os.environ | {"GOOWE_CACHE_DIR": cache}
        )
        return timed(run, [*program, "evaluate", str(file)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--first", metavar="OTHER_GOOWE", help="the goowe command of another installation")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    options = parser.parse_args()
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "rows.csv")
        command("generate", "hyperplane-fast", "--limit", 1000, "-o", file)
        for words in (["--help"], ["evaluate", file]):
            command(*words)
            seconds[words[0]] = median(command(*words) for _ in range(options.repeats))
            print(f"goowe {words[0]}: {seconds[words[0]]:.2f} s")
        if options.first:
            seconds |= {"first": first_run(GOOWE, file), "other's first": first_run([options.first], file)}
            print(
                "The first goowe evaluate: {:.1f} s, and the other's {:.1f} s".format(
                    *[*seconds.values()][-2:]
                )
            )
    if options.json:
        options.json.write_text(json.dumps(seconds))


if __name__ == "__main__":
    main()
