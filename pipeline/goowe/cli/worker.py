import re
from pathlib import Path
from typing import Any

import click

from goowe.cli.cluster_options import cluster_options
from goowe.cli.decision_options import DECISION_OPTIONS, decision_options, with_decisions
from goowe.cli.options import Duration, classes_option, join_options, learner_options, task_settings
from goowe.cli.record_options import record_options

_TASK_OPTIONS = ("join_window", "match", "default_label", "classes", "max_pending", "weights_every")


def _check_token(_: click.Context, __: click.Parameter, token: str | None) -> str | None:
    if token is not None and not re.fullmatch(r"[!-~]{16,4096}", token := token.strip()):
        raise click.BadParameter("It needs 16 or more ASCII characters, and no spaces.")
    return token


@click.command("worker")
@cluster_options
@learner_options
@click.option(
    "--warm-start",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A saved model, which each model that has no checkpoint starts from.",
)
@click.option("--partitions", type=click.IntRange(1), help="Of the input topics, where they are created.")
@click.option(
    "--models",
    type=click.IntRange(1),
    help="Share the inputs' partitions among this many models, which workers run side by side.  [default: 1]",
)
@click.option(
    "--models-by", metavar="FIELD", help="Share the rows among --models by this field, through copies."
)
@click.option(
    "--repartition",
    type=click.IntRange(1),
    help="Run this many models over copies of the inputs, by the join key.",
)
@click.option(
    "--start",
    type=click.Choice(["earliest", "latest"]),
    default="earliest",
    help="Where a model that has no checkpoint begins.",
)
@click.option("--until-caught-up", is_flag=True, help="Exit once what the inputs hold now is committed.")
@join_options
@classes_option
@decision_options
@record_options
@click.option(
    "--output-format",
    type=click.Choice(["avro", "json"]),
    default="avro",
    help="Of predictions, weights and metrics.",
)
@click.option(
    "--weights-every", type=click.IntRange(0), help="Labels between weight records.  [default: 100]"
)
@click.option(
    "--pending-memory",
    type=click.IntRange(0),
    default=256,
    help="MB of pending rows in memory; the rest is mapped.",
)
@click.option("--state-dir", type=click.Path(file_okay=False, path_type=Path), help="Where mapped rows lie.")
@click.option(
    "--session-timeout", type=Duration(), default="6s", help="How long a silent worker keeps its models."
)
@click.option(
    "--commit-interval",
    type=Duration(),
    default="5ms",
    help="The least time between a model's steps while it keeps up. More saves CPU, and adds latency.",
)
@click.option("--web-host", default="127.0.0.1", help="The address of the dashboard, metrics and probes.")
@click.option("--web-port", type=click.IntRange(0, 65535), default=0, help="Their port; 0 takes a free one.")
@click.option(
    "--predict-port", type=click.IntRange(0, 65535), help="Answer POST /predict here; 0 takes a free port."
)
@click.option("--predict-host", default="127.0.0.1", help="Its address. Any but loopback needs a token.")
@click.option(
    "--predict-token",
    callback=_check_token,
    help="The bearer token that requests need. Set GOOWE_PREDICT_TOKEN, as other users can see options.",
)
def command(**options: Any) -> None:
    """Join features with labels, predict, learn, and commit it all exactly once.

    A learner, a join, alert or record option or a number of models that is not given is taken from the
    checkpoint.
    """
    from goowe.worker.main import run_worker
    from goowe.worker.options import WorkerOptions

    if options["repartition"] and (options["models"] or options["models_by"]):
        raise click.UsageError(
            "--repartition N is N models by the join key: leave out --models and --models-by."
        )
    if options["models_by"]:
        if not options["models"]:
            raise click.UsageError("--models-by needs --models, to say how many.")
        options["repartition"] = options["models"]
    options["task_settings"] = with_decisions(
        task_settings(**{name: options.pop(name) for name in _TASK_OPTIONS + DECISION_OPTIONS})
    )
    options["records"] = options.pop("record_options")
    options["pending_memory"] <<= 20
    run_worker(WorkerOptions(**options))
