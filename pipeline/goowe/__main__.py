"""The command as a process of its own."""

from goowe.cli import main
from goowe.cli.lean import refuse_costly_probes
from goowe.stopping import exit_without_teardown


def run() -> None:
    refuse_costly_probes()
    with exit_without_teardown():
        main(prog_name="goowe")


if __name__ == "__main__":
    run()
