import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click

from goowe.cli.decision_options import decision_options, with_decisions
from goowe.cli.options import classes_option, join_options, learner_options, task_settings, usable_cores
from goowe.cli.source_options import schedule_options, source_argument, source_options

if TYPE_CHECKING:
    from goowe.evaluation.prequential import Evaluation, Progress
    from goowe_replay.schedule import LabelDelay


@click.command("evaluate")
@source_argument
@learner_options
@source_options
@schedule_options
@join_options
@classes_option
@decision_options
@click.option("--predictions", type=click.File("w", "utf-8"), help="Write one predicted label a line here.")
@click.option(
    "--scores",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write each row's probabilities, alert and reasons here, as .csv, .parquet or .jsonl.",
)
@click.option("--save", type=click.Path(dir_okay=False, path_type=Path), help="Save the model here.")
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
def command(
    source: tuple[str, ...],
    learner: str | None,
    learner_settings: dict[str, Any],
    source_settings: dict[str, Any],
    label_delay: int | LabelDelay,
    label_fraction: float,
    predictions: IO[str] | None,
    scores: Path | None,
    save: Path | None,
    as_json: bool,
    **join: Any,
) -> None:
    """Test-then-train on a file or a named stream, with no Kafka."""
    import json

    from goowe.cli.compiling import compile_side_by_side
    from goowe.learners import DEFAULT_LEARNER

    if usable_cores() > 1:  # Before the imports below, which compile.
        compile_side_by_side(learner or DEFAULT_LEARNER, learner_settings)

    from goowe.evaluation.backtest import Backtest
    from goowe.evaluation.scores import ScoreFile
    from goowe.evaluation.summary import summary_lines
    from goowe.evaluation.survey import Survey, survey_lines
    from goowe_replay import open_source
    from goowe_replay.schedule import schedule

    for path in filter(None, (scores, save)):
        _check_writable(path, source)
    settings = with_decisions(task_settings(**join))
    score_file = scores and ScoreFile(
        scores, bool(settings.get("alert_class")), settings.get("explain", "none") != "none"
    )
    stream, seed = open_source(source, **source_settings), source_settings["seed"]
    default_label = settings.get("default_label") or None
    backtest = Backtest(stream, learner or DEFAULT_LEARNER, learner_settings, label_delay, settings)
    backtest.model.learner.cores = usable_cores()
    survey = Survey(stream, backtest.model.columns, default_label, settings.get("classes", ()))
    rounds = schedule(
        survey.watch(stream.batches()),
        label_delay=label_delay,
        label_fraction=label_fraction,
        seed=seed,
        skip_label=default_label,
    )
    for progress in _shown(backtest, backtest.run(rounds), stream.rows):
        if score_file:
            score_file.add(progress)
        if predictions is not None:
            lines = [" ".join(label.splitlines()) + "\n" for label in backtest.classes.names] + ["\n"]
            predictions.writelines(map(lines.__getitem__, progress.predicted.tolist()))
    delay = label_delay if isinstance(label_delay, int) else str(label_delay)
    summary = {"source": stream.name, "seed": seed, "label_delay": delay} | backtest.summary()
    summary |= survey.to_record(backtest.model.found())
    if score_file:
        score_file.finish(backtest.classes.names)
    if save is not None:
        backtest.save(save)
    read = ["", *survey_lines(summary)] if stream.roles.target or source_settings["labels_file"] else []
    click.echo(json.dumps(summary) if as_json else "\n".join([*summary_lines(summary), *read]))


def _check_writable(path: Path, sources: tuple[str, ...]) -> None:
    from goowe.errors import GooweError

    if not path.absolute().parent.is_dir():
        raise GooweError(f"Cannot write {path}: its folder does not exist.")
    if path.exists() and any(os.path.exists(each) and path.samefile(each) for each in sources):
        raise GooweError(f"Cannot write {path}: it is the file that is being read.")


def _shown(evaluation: Evaluation, steps: Iterator[Progress], rows: int | None) -> Iterator[Progress]:
    if not click.get_text_stream("stderr").isatty():
        yield from steps
        return
    from rich.console import Console
    from rich.progress import Progress as Bar

    with Bar(console=Console(stderr=True), transient=True) as bar:
        job = bar.add_task("", total=rows)
        for progress in steps:
            share = evaluation.correct / max(1, evaluation.labelled)
            bar.update(
                job, completed=evaluation.rows, description=f"{evaluation.rows:,} rows, {share:.2%} right"
            )
            yield progress
