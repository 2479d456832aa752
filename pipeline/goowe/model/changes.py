"""What can be changed in a trained model: the fields that it reads, their kinds, and some settings."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, replace
from typing import Any

from goowe.errors import GooweError
from goowe.learners import create_learner
from goowe.model.model import Model
from goowe.records.options import SELECTORS, RecordOptions
from goowe.storage.archive import Arrays, from_json_array, json_array, nest
from goowe.values import Selector, same_class

CHANGEABLE = ("mute", "memory_mb", "history_mb")

# The items to add to each of SELECTORS, those to take out of `drop` under "keep", and CHANGEABLE settings.
Changes = Mapping[str, Any]


def changeable(options: RecordOptions, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The `Changes` among a command line's options."""
    lists = {name: list(getattr(options, name)) for name in SELECTORS if getattr(options, name)}
    return lists | {name: settings[name] for name in CHANGEABLE if name in settings}


def without_selectors(options: RecordOptions) -> RecordOptions:
    empty: dict[str, Any] = dict.fromkeys(SELECTORS, ())
    return replace(options, **empty)


def changed(model: Model, changes: Changes) -> Model:
    """A copy with the changes, or the model itself if it has them already."""
    if absent := set(changes.get("keep", ())) - set(model.options.drop):
        raise GooweError(
            f"{min(absent)!r} is not among the dropped: {', '.join(model.options.drop) or 'none'}."
        )
    lists: dict[str, Any] = {name: changes.get(name, ()) for name in SELECTORS}
    options = RecordOptions(**lists).over(model.options)
    options = replace(options, drop=tuple(set(options.drop) - set(changes.get("keep", ()))))
    settings = model.learner.settings | {name: changes[name] for name in CHANGEABLE if name in changes}
    if (options, settings) == (model.options, model.learner.settings):
        return model
    create_learner(model.name, settings)  # For its own words on a wrong setting.
    return _rebuilt(model.to_arrays(), options, {"settings": settings})


def describe(old: Model, new: Model) -> str:
    """What `changed` has changed."""
    said = []
    for option in SELECTORS:
        for item in sorted(set(getattr(new.options, option)) - set(getattr(old.options, option))):
            known = any(name in Selector([item]) for name in old.columns.names)
            said.append(f"--{option} {item}" + ("" if known else " (no such field has come yet)"))
    said += [f"--keep {item}" for item in old.options.drop if item not in new.options.drop]
    before = old.learner.settings
    said += [f"{name}={value}" for name, value in new.learner.settings.items() if value != before[name]]
    return ", ".join(said)


def with_stored_selectors(options: RecordOptions, arrays: Arrays) -> RecordOptions:
    """These options, with the dropped fields and the kinds of a stored model in place of their own."""
    stored = from_json_array(arrays["model"])["options"]
    lists: dict[str, Any] = {name: stored.get(name, ()) for name in SELECTORS}
    return replace(options, **lists)


def successor(
    arrays: Arrays, options: RecordOptions, changes: Changes, rows: int, classes: Collection[str]
) -> Model:
    """A stored model, fitted to go on in a stream that has had so many rows, and spells its classes so."""
    about = from_json_array(arrays["model"])
    spelled = [same_class(name, classes) for name in about["classes"]]
    facts = {
        "rows": rows,
        "classes": spelled if len(set(spelled)) == len(spelled) else about["classes"],
        "settings": about["settings"] | {name: changes[name] for name in CHANGEABLE if name in changes},
    }
    return _rebuilt(arrays, options, facts)


def _rebuilt(arrays: Arrays, options: RecordOptions, facts: Mapping[str, Any]) -> Model:
    about = from_json_array(arrays["model"])
    if facts["settings"].get("history_mb") and not about["settings"]["history_mb"]:
        # It has had no event tier, so that part starts untrained.
        untrained = create_learner(about["learner"], facts["settings"])
        untrained.widen(arrays["learner/nominal"], len(about["classes"]))
        arrays = nest("learner", untrained.to_arrays()) | arrays
    model = Model.from_arrays(arrays | {"model": json_array({**about, **facts, "options": asdict(options)})})
    if set(options.drop) - set(about["options"]["drop"]):
        model.remove_dropped_columns()
    return model
