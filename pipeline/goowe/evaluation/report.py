"""A comparison as one HTML page, with no scripts and no outside assets."""

from collections.abc import Iterable, Iterator, Sequence
from html import escape
from importlib.resources import files

import numpy as np

from goowe.evaluation import charts, statistics
from goowe.evaluation.statistics import ALPHA, Floats
from goowe.evaluation.study import Section, Stream, Study
from goowe.evaluation.tables import MEASURES, Results, mean_scores, printed_scores, remarks, scores
from goowe_replay.schedule import LabelDelay

_RANKED = ("accuracy", "cpu_seconds_per_row", "peak_bytes")


def render(study: Study, results: Results) -> str:
    style = files(__package__).joinpath("report.css").read_text(encoding="utf-8")
    for index in range(charts.COLOURS):
        style += f".curves:has(.legend span.s{index}:hover) .series.s{index} {{ opacity: 1; }}\n"
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(study.title)}</title><style>{style}</style>",
        f"<h1>{escape(study.title)}</h1><p>{escape(study.about)}</p>",
        f"<p>Every row is predicted, then learned{_delay(study)}. A cell is the mean over the "
        "seeds, ± their standard deviation. Shaded cells are the best of their row and, with several seeds, "
        f"those that Scheffé's test cannot tell from it. All tests are at the {ALPHA} level.</p>",
    ]
    if len(study.sections) > 1:
        links = (f'<a href="#s{i}">{escape(section.title)}</a>' for i, section in enumerate(study.sections))
        parts.append(f"<nav>{' '.join(links)}</nav>")
    for index, section in enumerate(study.sections):
        parts.append(f'<h2 id="s{index}">{escape(section.title)}</h2><p>{escape(section.about)}</p>')
        parts += _section(study, section, results)
    return "\n".join([*parts, "</html>\n"])


def _delay(study: Study) -> str:
    delay = LabelDelay.of(study.label_delay)
    if delay.amount:
        return f" {delay} later" if delay.is_time else f" {delay.amount:,} rows later"
    return " when its label comes"


def _section(study: Study, section: Section, results: Results) -> Iterator[str]:
    yield _folded("Learners and streams", _set_up(study, section, results))
    yield from (f"<p>{escape(remark)}</p>" for remark in remarks(study, section, results))
    for measure in section.measures:
        yield f"<h3>{MEASURES[measure].title}</h3>"
        yield _scores_table(study, section, results, measure)
        if measure in _RANKED:
            yield from _rank_tests(section, mean_scores(study, section, results, measure), measure)
    yield "<h3>Other measures</h3>"
    for measure, about in MEASURES.items():
        if measure not in section.measures:
            yield _folded(about.title, _scores_table(study, section, results, measure))
    yield "<h3>Over time</h3>"
    yield '<p class="note">Dotted marks are known drifts. Point at a name to see it alone.</p>'
    names = (
        f'<span class="{charts.series_class(index)}">{escape(entrant.label)}</span>'
        for index, entrant in enumerate(section.entrants)
    )
    yield f'<div class="curves"><div class="legend">{"".join(names)}</div>'
    for stream in section.streams:
        yield _curves(study, section, stream, results)
    yield "</div>"


def _folded(summary: str, content: str) -> str:
    return f"<details><summary>{summary}</summary>{content}</details>"


def _table(header: Sequence[str], rows: Iterable[tuple[str, list[str]]], kind: str = "") -> str:
    """The header and each row's name are text; its cells are markup."""
    head = "".join(f"<th>{escape(name)}</th>" for name in header)
    body = "".join(f"<tr><th>{escape(name)}</th>{''.join(cells)}</tr>" for name, cells in rows)
    return (
        f'<div class="scroll {kind}"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'
    )


def _cells(*texts: str) -> list[str]:
    return [f"<td>{escape(text)}</td>" for text in texts]


def _p(value: float) -> str:
    return "< 0.0001" if value < 1e-4 else f"{value:.4f}"


def _set_up(study: Study, section: Section, results: Results) -> str:
    def listed(settings: Iterable[tuple[str, object]]) -> str:
        return ", ".join(f"{name}={value}" for name, value in settings)

    learners = [
        (each.label, _cells(each.learner, listed(each.settings.items()))) for each in section.entrants
    ]
    streams = []
    for stream in section.streams:
        rows = results[study.cell(stream, section.entrants[0])[0].key]["rows"]
        cells = _cells(f"{rows:,}", str(len(stream.seeds)), listed(stream.settings.items()))
        streams.append((stream.label, cells))
    return "<br>".join(
        [
            _table(["Name", "Learner", "Settings other than its defaults"], learners, "words"),
            _table(["Stream", "Rows", "Seeds", "Settings of every learner"], streams, "words"),
        ]
    )


def _scores_table(study: Study, section: Section, results: Results, measure: str) -> str:
    about, sign = MEASURES[measure], MEASURES[measure].sign
    printed = printed_scores(section, measure)
    with_anova = len(section.entrants) > 1 and any(len(stream.seeds) > 1 for stream in section.streams)
    rows = []
    for row, table in enumerate(scores(study, section, results, measure)):
        means = table.mean(axis=0)
        top, test = sign * means == np.fmax.reduce(sign * means), ["", ""]
        # Seeds that change nothing, as on a file, are one run and not several.
        if min(table.shape) > 1 and np.isfinite(table).all() and np.ptp(table, axis=0).any():
            f, p, top = statistics.anova(sign * table)
            test = [f"{f:,.1f}", _p(p)]
        cells = []
        for column, mean in enumerate(means):
            text = "" if np.isnan(mean) else about.text(mean, printed is not None)
            if text and len(table) > 1:
                text += f" <small>±{about.text(table[:, column].std(ddof=1), printed is not None)}</small>"
            if printed is not None:
                text += f" <small>({printed[row, column]:.{about.digits - 1}f})</small>"
            cells.append(f'<td class="top">{text}</td>' if top[column] else f"<td>{text}</td>")
        rows.append((section.streams[row].label, cells + _cells(*test) * with_anova))
    header = ["Stream", *(each.label for each in section.entrants), *["ANOVA F", "p"] * with_anova]
    if printed is None:
        return _table(header, rows)
    note = f"In brackets: Table {section.printed[measure]} as printed."
    unit = f" All are in {about.printed_unit}." if about.printed_unit else ""
    return f'{_table(header, rows)}<p class="note">{note}{unit}</p>'


def _rank_tests(section: Section, means: Floats, measure: str) -> Iterator[str]:
    if min(means.shape) < 2:
        return
    names, signed = [each.label for each in section.entrants], MEASURES[measure].sign * means
    test = statistics.friedman(signed)
    verdict = "the learners differ" if test.p < ALPHA else "no difference is shown"
    result = f"p {'=' * (test.p >= 1e-4)} {escape(_p(test.p))} by permutation"
    conover = ""
    if np.isfinite(test.f):  # Where all streams agree, F and Conover's difference say nothing.
        result = f"F = {test.f:.2f}, {result}"
        conover = f" Conover's critical difference, which ignores the number of pairs, is {test.conover:.2f}."
    yield (
        f"<p>Friedman's test over {len(means)} streams: {result}, so {verdict}. Rank 1 is best. "
        f"A bar joins learners that Nemenyi's test cannot tell apart.{conover}</p>"
    )
    yield f'<div class="ranks">{charts.critical_difference(names, test.ranks, test.nemenyi)}</div>'
    pairs = [
        (names[pair.first], _cells(names[pair.second], str(pair.wins), str(pair.losses), *map(_p, pair[4:])))
        for pair in statistics.wilcoxon(signed)
    ]
    header = ["Learner", "Against", "Wins", "Losses", "p", "p with Holm's correction"]
    yield _folded("Wilcoxon's signed-rank test of each pair", _table(header, pairs))


def _curves(study: Study, section: Section, stream: Stream, results: Results) -> str:
    accuracy, size = {}, {}
    for entrant in section.entrants:
        runs = [results[run.key] for run in study.cell(stream, entrant)]
        points = min(len(run["curve"]) for run in runs)
        rows, hits, nbytes = np.mean([run["curve"][:points] for run in runs], axis=0).T
        accuracy[entrant.label] = rows, 100 * hits
        size[entrant.label] = rows, np.maximum(nbytes, 1)
    drifts = runs[0]["known_drifts"]
    return (
        f'<h4>{escape(stream.label)}</h4><div class="charts">'
        f"{charts.over_time('Accuracy (%) by row', accuracy, drifts)}"
        f"{charts.over_time('Model size by row', size, drifts, sizes=True)}</div>"
    )
