"""The command as a process of its own."""

import sys

from goowe.cli import main


class _Unwanted:
    """PyArrow imports pandas, and Numba SciPy, wherever they are installed. Each costs every start dearly."""

    def __init__(self, *names: str) -> None:
        self._names = names

    def find_spec(self, name: str, *_: object) -> None:
        if name in self._names:
            raise ModuleNotFoundError(name, name=name)


def run() -> None:
    sys.meta_path.insert(0, _Unwanted("pandas") if "compare" in sys.argv else _Unwanted("pandas", "scipy"))
    main(prog_name="goowe")


if __name__ == "__main__":
    run()
