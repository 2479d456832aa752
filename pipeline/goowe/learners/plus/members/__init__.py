"""The members of goowe-plus. To add one, write its file (see base.py) and give it an entry here.

A member is imported, and so compiled, only for a model that lists it.
"""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from goowe.errors import GooweError

# A member's name, which prefixes its saved arrays: the function that makes it from the learner's settings,
# then the kinds of its score columns. Names and kinds are stored format.
MEMBERS = {
    "neighbours": ("neighbours:new_window", "neighbours"),
    "prototypes": ("neighbours:new_prototypes", "prototypes"),
    "additive-slow": ("additive:new_slow", "additive-slow"),
    "additive-fast": ("additive:new_fast", "additive-fast"),
    "linear": ("kalman:new_linear", "linear"),
    "trend": ("kalman:new_trend", "trend"),
    "trees": ("trees:Trees", "trees-veteran", "trees-concept"),
    "refit": ("refit:Refit", "trees-refit"),
    "labels": ("labels:Labels", "last-label", "recent-labels", "class-shares"),
}
KINDS = tuple(kind for _, *kinds in MEMBERS.values() for kind in kinds)


def create_members(kinds: tuple[str, ...], settings: Mapping[str, Any]) -> dict[str, Any]:
    """New members by name, whose columns are `kinds`."""
    first_kinds = {own[0]: name for name, (_, *own) in MEMBERS.items()}
    names = dict.fromkeys(first_kinds[kind] for kind in kinds if kind in first_kinds)
    if kinds != tuple(kind for name in names for kind in MEMBERS[name][1:]):
        choices = ", ".join("+".join(own) for _, *own in MEMBERS.values())
        raise GooweError(
            f"member_kinds must join with + some of these, each once: {choices}. It is {'+'.join(kinds)!r}."
        )
    members = {}
    for name in names:
        factory, *own = MEMBERS[name]
        module, _, function = factory.partition(":")
        members[name] = member = getattr(import_module(f"{__name__}.{module}"), function)(settings)
        member.columns = range(kinds.index(own[0]), kinds.index(own[-1]) + 1)
    return members
