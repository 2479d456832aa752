"""Column names."""

# Replay puts fields of these names into its records.
_RESERVED = ("_step", "_due")


class UniqueNames:
    """Gives out each name once; a name that is taken gets a number."""

    def __init__(self) -> None:
        self._uses = dict.fromkeys(_RESERVED, 1)

    def claim(self, name: str) -> str:
        unique = name
        while unique in self._uses:
            self._uses[name] += 1
            unique = f"{name}_{self._uses[name]}"
        self._uses[unique] = 1
        return unique
