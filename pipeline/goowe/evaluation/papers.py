"""The experiments of the GOOWE and ENSDS papers, as studies."""

from pathlib import Path

from goowe.errors import GooweError
from goowe.evaluation.study import Entrant, Section, Settings, Stream, Study

_SYNTHETIC_CLASSES = {
    **{f"RBF-{kind}-{classes}-{pace}": classes for kind in "GA" for classes in (4, 10) for pace in "SF"},
    **dict.fromkeys(["SEA-S", "SEA-F", "HYP-S", "HYP-F"], 2),
    **{"TREE-S": 4, "TREE-F": 6, "LED-M": 10, "LED-ND": 10},
}
_CLASSES = _SYNTHETIC_CLASSES | {"CoverType": 7, "PokerHand": 10, "CovPokElec": 10, "Airlines": 2}

NSE_MEMBERS = 25
_TREE = {"base": "tree", "grace_period": 100, "confidence": 0.01}
_UNPRUNED = _TREE | {"memory_mb": 320}  # MOA lets each of these ensembles' trees have 32 MB.

_RIVALS = (
    Entrant("DWM", "dwm", _TREE | {"members": 10, "period": 500}),
    Entrant("NSE", "learn-nse", _TREE | {"members": NSE_MEMBERS}),
    Entrant("AWE", "awe"),
    Entrant("AUE2", "aue2"),
    Entrant("GOOWE", "goowe"),
    Entrant("OAUE", "oaue"),
    Entrant("OzaBag", "oza-bag", _UNPRUNED),
    Entrant("LevBag", "leveraging-bag", _UNPRUNED),
    Entrant("OzaBoost", "oza-boost", _UNPRUNED),
)
_VOTING_RULES = (
    Entrant("MV", "aue2", {"vote": "majority"}),
    Entrant("DWM 0.5", "aue2", {"vote": "dwm"}),
    Entrant("DWM 0.2", "aue2", {"vote": "dwm", "beta": 0.2}),
    Entrant("AWE", "aue2", {"vote": "awe"}),
    Entrant("AUE2", "aue2"),
    Entrant("GOOWE", "aue2", {"vote": "goowe"}),
    Entrant("GOOWE-Min", "aue2", {"vote": "goowe-min"}),
    Entrant("GOOWE-Max", "aue2", {"vote": "goowe-max"}),
)
_REPLACEMENT_RULES = (
    Entrant("DWM", "aue2", {"vote": "majority", "replace": "dwm"}),
    Entrant("AWE", "aue2", {"vote": "majority", "replace": "awe"}),
    Entrant("AUE2", "aue2", {"vote": "majority"}),
    Entrant("GOOWE", "aue2", {"vote": "majority", "replace": "goowe"}),
)


def _find(data: Path, pattern: str) -> str:
    found = sorted(data.glob(pattern))
    if len(found) != 1:
        raise GooweError(f"The study needs one file named {pattern} in {data}, which has {len(found)}.")
    return str(found[0].resolve())


def _extent(seeds: tuple[int, ...], limit: int | None) -> str:
    length = f"Streams are cut to {limit:,} rows" if limit else "Streams have their full length"
    return f"{length}, and generated ones {len(seeds)} seed{'s' * (len(seeds) > 1)}."


def _cut(limit: int | None, rows: int | None = None) -> Settings:
    """A limit would also extend a generated stream, which a study never does."""
    return {"limit": limit} if limit and (rows is None or limit < rows) else {}


def goowe_study(data: Path | None, seeds: tuple[int, ...], limit: int | None) -> Study:
    from goowe_replay import open_source

    streams = [Stream(n, n, _cut(limit, open_source(n).rows), seeds=seeds) for n in _SYNTHETIC_CLASSES]
    if data:
        cover, poker, power = (_find(data, name) for name in ("covtype*", "poker*", "elec*"))
        streams += [
            Stream("CoverType", cover, {"nominal": ["11-54"], **_cut(limit)}),
            Stream("PokerHand", poker, _cut(limit)),
            Stream("CovPokElec", f'CovPokElec "{cover}" "{poker}" "{power}"', _cut(limit)),
            Stream("Airlines", _find(data, "airlines*"), {"nominal": ["DayOfWeek"], **_cut(limit)}),
        ]
    drifting = tuple(
        Stream(each.label, each.source, each.options, {"members": _CLASSES[each.label]}, each.seeds)
        for each in streams
        if each.label != "LED-ND"
    )
    sized = "It has as many members as the stream has classes."
    sections = (
        Section(
            "Tables VI to IX: the ensembles",
            f"Each has 10 Hoeffding trees, except Learn++.NSE, which prunes by error past {NSE_MEMBERS}.",
            _RIVALS,
            tuple(streams),
            ("accuracy", "cpu_seconds_per_row", "peak_bytes"),
            {"accuracy": "VI", "cpu_seconds_per_row": "VII", "peak_bytes": "VIII"},
        ),
        Section(
            "Table IV: voting rules",
            f"AUE2 with each rule in place of its own vote. {sized}",
            _VOTING_RULES,
            drifting,
            ("accuracy",),
            {"accuracy": "IV"},
        ),
        Section(
            "Table V: replacement rules",
            f"AUE2 with equal votes, and each rule in place of its own choice of the member to drop. {sized}",
            _REPLACEMENT_RULES,
            drifting,
            ("accuracy",),
            {"accuracy": "V"},
        ),
    )
    missing = "" if data else " The four real streams are left out: they need --data."
    about = f"The experiments of Bonab and Can (2017), repeated. {_extent(seeds, limit)}{missing}"
    return Study("The GOOWE paper", about, sections)


def ensds_study(data: Path | None, seeds: tuple[int, ...], limit: int | None) -> Study:
    def section(title: str, about: str, stream: Stream, sizes: list[int]) -> Section:
        unpruned = {"members": 200}  # No fewer than the batches of any stream here.
        return Section(
            title,
            f"{about} Members are Naive Bayes models, and none is pruned.",
            (Entrant("ENSDS", "ensds", unpruned), Entrant("Learn++.NSE", "learn-nse", unpruned)),
            tuple(
                Stream(
                    f"Batches of {size}", stream.source, stream.options, {"chunk_size": size}, stream.seeds
                )
                for size in sizes
            ),
            ("accuracy", "precision", "recall", "f_measure", "g_mean", "cpu_seconds_per_row"),
        )

    if data:
        labels = _find(data, "SEA_training_class*")
        sea = Stream("", _find(data, "SEA_training_data*"), {"labels_file": labels, **_cut(limit)})
    else:
        recipe = "generators.SEAGenerator -f 4 -i 4"
        for turn in (3, 2, 1):
            concept = f"generators.SEAGenerator -f {turn} -i {turn}"
            recipe = f"ConceptDriftStream -s ({concept}) -d ({recipe}) -p 12500 -w 1"
        sea = Stream("", recipe, {"limit": min(limit or 50_000, 50_000)}, seeds=seeds)
    about = f"Four concepts with 10% label noise, {'from the published file' if data else 'generated'}."
    sections = [section("SEA", about, sea, [250, 500, 1000, 1500, 2000, 2500])]
    if data:
        prices = Stream("", f'IBM-EOD "{_find(data, "IBM*")}"', _cut(limit))
        about = "Daily prices from 2000 to 2016. The label is the next day's move."
        sections.append(section("IBM", about, prices, [50, 100, 150, 200, 250]))
    missing = "" if data else " IBM is left out: it needs --data."
    about = f"The experiments of Thalor and Patil (2016), repeated. {_extent(seeds, limit)}{missing}"
    return Study("The ENSDS paper", about, tuple(sections))


STUDIES = {"goowe": goowe_study, "ensds": ensds_study}
