"""A user's text on its way to a terminal or a log."""


def printable(text: str) -> str:
    """With nothing that a terminal would obey."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)
