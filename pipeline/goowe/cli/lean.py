"""PyArrow imports pandas, and Numba SciPy, wherever they are installed. Each costs every start dearly."""

import sys

_hidden: set[str] = set()


class _Hider:
    def find_spec(self, name: str, *_: object) -> None:
        if name in _hidden:
            raise ModuleNotFoundError(name, name=name)


def hide_heavy_libraries() -> None:
    _hidden.update(("pandas", "scipy"))
    sys.meta_path.insert(0, _Hider())


def allow(library: str) -> None:
    _hidden.discard(library)
