"""Rewrite the tables of docs/papers.md from the results of the two studies.

    goowe compare --study goowe --data DATA -o goowe-study
    goowe compare --study ensds --data DATA -o ensds-study
    python -m benchmarks.papers goowe-study/results.csv ensds-study/results.csv

Each table stands between two comments that name it. The verdicts are computed too, so none goes stale.
"""

import argparse
import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from goowe.evaluation.statistics import ALPHA, friedman, wilcoxon
from goowe.evaluation.tables import MEASURES, printed_table

PAGE = Path(__file__).resolve().parents[1] / "docs" / "papers.md"

Records = list[dict[str, str]]


class Table(NamedTuple):
    streams: list[str]
    learners: list[str]
    values: np.ndarray

    def column(self, learner: str) -> np.ndarray:
        return self.values[:, self.learners.index(learner)]

    def printed(self, number: str) -> Table:
        table = printed_table(number)
        return self._replace(
            values=np.array([[table[s][name] for name in self.learners] for s in self.streams])
        )


def read(path: Path) -> Records:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def table_of(records: Records, section: str, measure: str = "accuracy") -> Table:
    cells = defaultdict(list)
    for record in records:
        if record["section"].startswith(section):
            cells[record["stream"], record["label"]].append(float(record[measure]) * MEASURES[measure].scale)
    streams, learners = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))
    return Table(
        streams, learners, np.array([[np.mean(cells[s, name]) for name in learners] for s in streams])
    )


def markdown(header: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def beside_printed(table: Table, number: str, sign: int = 1, digits: int = 1) -> str:
    def cells(ours: np.ndarray, printed: np.ndarray, best: float, digits: int) -> list[str]:
        texts = [f"**{value:.{digits}f}**" if value == best else f"{value:.{digits}f}" for value in ours]
        return [f"{text} ({value:.{digits}f})" for text, value in zip(texts, printed, strict=True)]

    printed = table.printed(number)
    rows = [
        [stream, *cells(ours, theirs, sign * (sign * ours).max(), digits)]
        for stream, ours, theirs in zip(table.streams, table.values, printed.values, strict=True)
    ]
    ours, theirs = friedman(sign * table.values).ranks, friedman(sign * printed.values).ranks
    return markdown(["Stream", *table.learners], [*rows, ["Mean rank", *cells(ours, theirs, ours.min(), 2)]])


def standing(table: Table, sign: int = 1) -> tuple[dict[str, list[str]], str]:
    """GOOWE's rivals by the paper's own test: Friedman's, with Conover's critical difference."""
    test = friedman(sign * table.values)
    groups: dict[str, list[str]] = {"ahead of": [], "level with": [], "behind": []}
    for name, gap in zip(table.learners, test.ranks - test.ranks[table.learners.index("GOOWE")], strict=True):
        if name != "GOOWE":
            level = abs(gap) <= test.conover or test.p >= ALPHA
            groups["level with" if level else "ahead of" if gap > 0 else "behind"].append(name)
    return groups, "; ".join(f"{kind} {', '.join(names)}" for kind, names in groups.items() if names)


def duel(first: np.ndarray, second: np.ndarray) -> tuple[bool, str]:
    (pair,) = wilcoxon(np.column_stack([first, second]))
    return (
        pair.p < ALPHA and pair.wins > pair.losses,
        f"{pair.wins} wins, {pair.losses} losses, p = {pair.p:.3f}",
    )


def goowe_claims(records: Records) -> Iterator[list[str]]:
    def claim(text: str, table: Table, beaten: Iterable[str], sign: int = 1) -> list[str]:
        groups, evidence = standing(table, sign)
        held = [name in groups["ahead of"] for name in beaten]
        return [text, "Yes" if all(held) else "In part" if any(held) else "No", f"GOOWE is {evidence}."]

    votes, drops, accuracy = (table_of(records, name) for name in ("Table IV", "Table V:", "Tables VI"))
    yield claim("GOOWE's weights beat every other voting rule (IV)", votes, set(votes.learners) - {"GOOWE"})
    yield claim("They choose the member to drop better than AWE and AUE2 (V)", drops, ["AWE", "AUE2"])
    rivals = set(accuracy.learners) - {"GOOWE", "OAUE"}
    yield claim("GOOWE is more accurate than all rivals but OAUE (VI, IX)", accuracy, rivals)
    held, evidence = duel(accuracy.column("GOOWE"), accuracy.column("OAUE"))
    yield ["It beats OAUE too, by Wilcoxon's test", "Yes" if held else "No", f"{evidence}."]
    time, size = (table_of(records, "Tables VI", name) for name in ("cpu_seconds_per_row", "peak_bytes"))
    yield claim("It is faster than NSE, AWE, AUE2 and OAUE (VII)", time, ["NSE", "AWE", "AUE2", "OAUE"], -1)
    larger = ["NSE", "OzaBag", "LevBag", "OzaBoost"]
    yield claim("It is smaller than NSE, OzaBag, LevBag and OzaBoost (VIII)", size, larger, -1)


def ensds_claims(records: Records) -> Iterator[list[str]]:
    def better(text: str, section: str, measure: str) -> list[str]:
        table = table_of(records, section, measure)
        gaps = MEASURES[measure].sign * (table.column("ENSDS") - table.column("Learn++.NSE"))
        verdict = "Yes" if (gaps > 0).all() else "In part" if (gaps > 0).any() else "No"
        return [text, verdict, f"Better at {(gaps > 0).sum()} of {len(gaps)} batch sizes."]

    def best(section: str, size: int) -> list[str]:
        table = table_of(records, section)
        name = table.streams[table.column("ENSDS").argmax()]
        verdict = "Yes" if name.endswith(f" {size}") else "No"
        return [f"The best batch size for {section} is {size:,}", verdict, f"{name} are the most accurate."]

    top = table_of(records, "SEA").column("ENSDS").max()
    yield ["ENSDS reaches 95% on SEA", "Yes" if top >= 94.5 else "No", f"At most {top:.1f}%."]
    yield better("It is more accurate than Learn++.NSE on SEA", "SEA", "accuracy")
    yield better("It is more accurate than Learn++.NSE on IBM", "IBM", "accuracy")
    yield best("SEA", 2500)
    yield best("IBM", 150)


def ensds_table(records: Records) -> str:
    measures, rows = ["accuracy", "precision", "recall", "f_measure", "g_mean"], []
    for section in "SEA", "IBM":
        tables = [table_of(records, section, measure) for measure in measures]
        for at, name in enumerate(tables[0].streams):
            pairs = [" / ".join(f"{value:.1f}" for value in table.values[at]) for table in tables]
            rows.append([section, name.split()[-1], *pairs])
    return markdown(["Stream", "Batch", "Accuracy", "Precision", "Recall", "F-measure", "G-mean"], rows)


def extent(records: Records) -> str:
    rows, seeds = max(int(each["rows"]) for each in records), len({each["seed"] for each in records})
    length = "Every stream has its full length"
    if rows < 10_000_000:
        length = (
            f"**These figures are from the first {rows:,} rows of each stream (`--limit {rows}`), not from "
            "the paper's full lengths.** Many streams drift seldom or never in that span, and CovPokElec is "
            "still CoverType, so the verdicts are provisional"
        )
    return f"{length}. Generated streams have {seeds} seed{'s' * (seeds > 1)}; the paper has 10."


def blocks(goowe: Records, ensds: Records) -> dict[str, str]:
    header = ["Claim", "Holds", "What we measure"]
    return {
        "extent": extent(goowe),
        "goowe-claims": markdown(header, goowe_claims(goowe)),
        "IV": beside_printed(table_of(goowe, "Table IV"), "IV"),
        "V": beside_printed(table_of(goowe, "Table V:"), "V"),
        "VI": beside_printed(table_of(goowe, "Tables VI"), "VI"),
        "VII": beside_printed(table_of(goowe, "Tables VI", "cpu_seconds_per_row"), "VII", -1, 2),
        "VIII": beside_printed(table_of(goowe, "Tables VI", "peak_bytes"), "VIII", -1, 2),
        "IX": friedman_table(goowe),
        "ensds-claims": markdown(header, ensds_claims(ensds)),
        "ensds": ensds_table(ensds),
    }


def friedman_table(records: Records) -> str:
    printed = {
        "accuracy": (19.153, 1.238),
        "peak_bytes": (76.198, 0.784),
        "cpu_seconds_per_row": (77.692, 0.778),
    }
    rows = []
    for name, (measure, (f, difference)) in zip(["Accuracy", "Memory", "Time"], printed.items(), strict=True):
        test = friedman(MEASURES[measure].sign * table_of(records, "Tables VI", measure).values)
        rows.append([name, f"{test.f:.1f} ({f:.1f})", f"{test.conover:.2f} ({difference:.2f})"])
    return markdown(["Test", "F", "Critical difference"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("goowe", type=Path)
    parser.add_argument("ensds", type=Path)
    parser.add_argument("--without-times", action="store_true", help="for a run on a busy machine")
    options = parser.parse_args()
    page = PAGE.read_text(encoding="utf-8")
    contents = blocks(read(options.goowe), read(options.ensds))
    if options.without_times:
        contents["VII"] = "Times depend on the machine; the study's report has them, beside the printed ones."
    for name, content in contents.items():
        page = re.sub(
            rf"(<!-- {name} -->\n).*?(<!-- end -->)", rf"\1\n{content}\n\n\2", page, count=1, flags=re.S
        )
    PAGE.write_text(page, encoding="utf-8")
