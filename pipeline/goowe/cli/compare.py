import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from goowe.cli.options import classes_option, join_options, parse_settings, task_settings, usable_cores
from goowe.cli.source_options import label_delay_option, source_options

if TYPE_CHECKING:
    from goowe.evaluation.compare import Standing
    from goowe.evaluation.study import Study
    from goowe.evaluation.tables import Results
    from goowe_replay.schedule import LabelDelay

_USUAL_LEARNERS = ("goowe-plus", "goowe", "aue2", "oaue", "leveraging-bag", "last-label")


@click.command("compare")
@click.argument("sources", nargs=-1, metavar="[SOURCE]...")
@click.option(
    "--learner",
    "learners",
    multiple=True,
    metavar="NAME[:SETTING=VALUE,...]",
    help=f"Such as aue2:members=20,vote=goowe. May be repeated. By default {', '.join(_USUAL_LEARNERS)}.",
)
@click.option("--study", type=click.Choice(["goowe", "ensds"]), help="Repeat a paper's experiments.")
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The folder with a study's real streams.",
)
@click.option("--seeds", type=click.IntRange(1, 1000), default=1, help="How many seeds, from --seed on.")
@label_delay_option
@click.option("--jobs", type=click.IntRange(1, 1024), help="Processes to use. By default one for each core.")
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    default="comparison",
    help="The folder for the report. Finished runs that it holds are not done again.",
)
@source_options
@join_options
@classes_option
def command(
    sources: tuple[str, ...],
    learners: tuple[str, ...],
    study: str | None,
    data: Path | None,
    seeds: int,
    label_delay: int | LabelDelay,
    jobs: int | None,
    output: Path,
    source_settings: dict[str, Any],
    **join: Any,
) -> None:
    """Compare learners on streams, and write an HTML report and a CSV."""
    from dataclasses import replace

    from goowe.evaluation.compare import compare
    from goowe.evaluation.papers import STUDIES

    first_seed, limit = source_settings.pop("seed"), source_settings.pop("limit")
    all_seeds = tuple(range(first_seed, first_seed + seeds))
    for_files = {name: value for name, value in source_settings.items() if value not in (None, ())}
    if study and (sources or learners or for_files):
        raise click.UsageError("A study has its own streams and learners; only --limit changes its streams.")
    if not study and (data or not sources):
        raise click.UsageError("Give either one or more SOURCEs, or --study with its --data.")
    if study:
        plan = STUDIES[study](data, all_seeds, limit)
    else:
        plan = _own_study(sources, learners or _USUAL_LEARNERS, all_seeds, limit, for_files)
    plan = replace(plan, label_delay=label_delay, join=task_settings(**join))
    with _progress() as show:
        results = compare(plan, output, jobs or usable_cores(), show)
    _print_accuracy(plan, results)
    click.echo(f"Wrote {output / 'report.html'} and {output / 'results.csv'}", err=True)


def _own_study(
    sources: tuple[str, ...],
    learners: tuple[str, ...],
    seeds: tuple[int, ...],
    limit: int | None,
    for_files: dict[str, Any],
) -> Study:
    from goowe.evaluation.study import Entrant, Section, Stream, Study
    from goowe_replay.sources import is_file

    entrants = []
    for text in dict.fromkeys(learners):
        name, _, listed = text.partition(":")
        pairs = tuple(pair.strip() for pair in listed.split(",") if pair.strip())
        entrants.append(Entrant(text, name.strip(), parse_settings(None, None, pairs)))  # type: ignore[arg-type]
    streams, names = [], [Path(source).name for source in set(sources)]
    files = [source for source in sources if is_file(source)]
    for source in dict.fromkeys(sources):
        if source == "-" or (os.path.exists(source) and Path(source).is_fifo()):
            raise click.UsageError("A comparison reads each stream more than once; save the input to a file.")
        label = Path(source).name if source in files and names.count(Path(source).name) == 1 else source
        options = {"limit": limit} | (for_files if source in files or not files else {})
        streams.append(Stream(label, source, options, seeds=seeds))
    measures = ("accuracy", "cpu_seconds_per_row", "peak_bytes")
    about = f"Seed {seeds[0]}." if len(seeds) == 1 else f"Seeds {seeds[0]} to {seeds[-1]}."
    section = Section("Results", about, tuple(entrants), tuple(streams), measures)
    return Study("A comparison of stream learners", "", (section,))


@contextmanager
def _progress() -> Iterator[Callable[[Standing], None]]:
    """A bar in a terminal, and elsewhere a line whenever runs finish."""
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    console, logged = Console(stderr=True), -1
    columns = (*Progress.get_default_columns()[:3], TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        job = bar.add_task("Opening the streams", total=None)

        def show(standing: Standing) -> None:
            nonlocal logged
            text = f"{standing.runs_done} of {standing.runs} runs, {standing.rows:,} rows"
            bar.update(job, completed=standing.runs_done, total=standing.runs, description=text)
            if not console.is_terminal and logged != standing.runs_done:
                logged = standing.runs_done
                click.echo(text, err=True)

        yield show


def _print_accuracy(study: Study, results: Results) -> None:
    from goowe.evaluation.survey import abridged
    from goowe.evaluation.tables import mean_scores, remarks
    from goowe.values.printing import printable

    for section in study.sections:
        means = mean_scores(study, section, results, "accuracy")
        rows = [["", *(abridged(each.label, 80) for each in section.entrants)]]
        for stream, values in zip(section.streams, means, strict=True):
            rows.append([abridged(stream.label, 80), *(f"{value:.2f}" for value in values)])
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        own_times = any("label_time_column" in stream.options for stream in section.streams)
        labels = "labels at their own times" if own_times else f"label delay {study.label_delay}"
        click.echo(f"{section.title}, accuracy (%), {labels}")
        for name, *cells in rows:
            click.echo("  ".join([name.ljust(first), *map(str.rjust, cells, widths, strict=False)]))
        for remark in remarks(study, section, results):
            click.echo(printable(remark))
        click.echo()
