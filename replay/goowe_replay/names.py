"""Column names that Avro accepts."""

import re
import unicodedata

# Replay numbers its records in a field of this name.
_RESERVED = "_step"
_MAX_LENGTH = 200


def legal_name(name: str) -> str:
    """Accents go, letters of other scripts become their code points, and any other sign an underscore."""
    plain = "".join(
        letter for letter in unicodedata.normalize("NFKD", name) if not unicodedata.combining(letter)
    )
    spelled = re.sub(r"[^\W\x00-\x7f]", lambda letter: f"u{ord(letter[0]):04x}", plain)
    return re.sub(r"^(?=\d|$)|\W", "_", spelled)[:_MAX_LENGTH]


class UniqueNames:
    """Gives out each name once; a name that is taken gets a number."""

    def __init__(self) -> None:
        self._uses = {_RESERVED: 1}

    def claim(self, name: str) -> str:
        unique = name
        while unique in self._uses:
            self._uses[name] += 1
            unique = f"{name}_{self._uses[name]}"
        self._uses[unique] = 1
        return unique
