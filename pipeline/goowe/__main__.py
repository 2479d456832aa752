"""The command as a process of its own."""

from goowe.cli import main
from goowe.cli.lean import start_lean
from goowe.stopping import exit_without_teardown


def run() -> None:
    start_lean()
    with exit_without_teardown():
        main(prog_name="goowe")


if __name__ == "__main__":
    run()
