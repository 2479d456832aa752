"""The command as a process of its own."""

from goowe.cli import main
from goowe.cli.lean import hide_heavy_libraries


def run() -> None:
    hide_heavy_libraries()
    main(prog_name="goowe")


if __name__ == "__main__":
    run()
