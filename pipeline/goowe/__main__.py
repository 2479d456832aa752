"""The command as a process of its own."""

import sys

from goowe.cli import main


class _NoPandas:
    """PyArrow imports pandas wherever it is installed, which takes half a second. No command needs it."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name, name=name)


def run() -> None:
    sys.meta_path.insert(0, _NoPandas())
    main(prog_name="goowe")


if __name__ == "__main__":
    run()
