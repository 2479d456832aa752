"""How long small commands take, from the shell to their end, with warm caches.

python -m benchmarks.start
"""

import argparse
import json
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.scaling import command


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--repeats", type=int, default=3)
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
    if options.json:
        options.json.write_text(json.dumps(seconds))


if __name__ == "__main__":
    main()
