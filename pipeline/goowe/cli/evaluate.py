from collections.abc import Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click

from goowe.cli.options import join_options, learner_options, task_settings, usable_cores
from goowe.cli.source_options import schedule_options, source_options

if TYPE_CHECKING:
    from goowe.evaluation.prequential import Evaluation, Progress

_SHARES = {
    "accuracy": "Accuracy",
    "majority_accuracy": "  majority baseline",
    "last_label_accuracy": "  last-label baseline",
    "recall": "Recall",
    "g_mean": "G-mean",
}
_NUMBERS = {
    "kappa": "Kappa",
    "log_loss": "Log loss",
    "calibration_error": "Calibration error",
    "roc_auc": "ROC-AUC",
    "pr_auc": "PR-AUC",
}


@click.command("evaluate")
@click.argument("source")
@learner_options
@source_options
@schedule_options
@join_options
@click.option("--predictions", type=click.File("w", "utf-8"), help="Write one predicted label a line here.")
@click.option("--save", type=click.Path(dir_okay=False, path_type=Path), help="Save the model here.")
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
def command(
    source: str,
    learner: str | None,
    learner_settings: dict[str, Any],
    source_settings: dict[str, Any],
    label_delay: int,
    label_fraction: float,
    predictions: IO[str] | None,
    save: Path | None,
    as_json: bool,
    **join: Any,
) -> None:
    """Test-then-train on a file or a named stream, with no Kafka."""
    import json

    from goowe.errors import GooweError
    from goowe.evaluation.prequential import Evaluation
    from goowe.learners import DEFAULT_LEARNER
    from goowe.model.model import Model
    from goowe.task.settings import TaskSettings
    from goowe_replay import open_source
    from goowe_replay.schedule import schedule

    if save is not None and not save.absolute().parent.is_dir():
        raise GooweError(f"Cannot write {save}: its folder does not exist.")
    stream, seed = open_source(source, **source_settings), source_settings["seed"]
    settings = task_settings(**join)
    if "default_label" in settings and source_settings.get("time_column") is None:
        settings.setdefault("join_window", label_delay)
    model = Model(learner or DEFAULT_LEARNER, learner_settings)
    model.learner.cores = usable_cores()
    evaluation = Evaluation(model, TaskSettings(weights_every=0, **settings))
    rounds = schedule(
        stream.batches(),
        label_delay=label_delay,
        label_fraction=label_fraction,
        seed=seed,
        skip_label=join["default_label"] or None,
    )
    for progress in _shown(evaluation, evaluation.run(rounds), stream.rows):
        if predictions is not None:
            lines = [" ".join(label.splitlines()) + "\n" for label in model.classes] + ["\n"]
            predictions.writelines(map(lines.__getitem__, progress.output.predictions.predicted.tolist()))
    if save is not None:
        evaluation.save(save)
    summary = {"source": stream.name, "seed": seed, "label_delay": label_delay} | evaluation.summary()
    click.echo(json.dumps(summary) if as_json else _as_text(summary))


def _shown(evaluation: "Evaluation", steps: Iterator["Progress"], rows: int | None) -> Iterator["Progress"]:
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


def _as_text(summary: dict[str, Any]) -> str:
    facts = {"Rows": f"{summary['rows']:,} ({summary['learned']:,} learned)"}
    facts |= {title: f"{summary[key]:.2%}" for key, title in _SHARES.items() if summary[key] is not None}
    facts |= {title: f"{summary[key]:.4f}" for key, title in _NUMBERS.items() if summary[key] is not None}
    if summary["refused_labels"]:
        facts["Labels not joined"] = f"{summary['refused_labels']:,} (see --match and --join-window)"
    facts["Drifts"] = str(summary["drifts"])
    facts["Model"] = f"{summary['model_bytes'] / 1e6:.1f} MB"
    facts["Learner's speed"] = f"{summary['rows_per_second'] or 0:,.0f} rows a second"
    heading = "{learner} on {source}, seed {seed}, label delay {label_delay}".format(**summary)
    return "\n".join([heading, *(f"{title:<23}{fact}" for title, fact in facts.items())])
