"""goowe replay"""

import json
import time
from itertools import chain
from typing import TYPE_CHECKING, Any

import click

from goowe.cli.cluster_options import cluster_options
from goowe.cli.options import Duration
from goowe.cli.source_options import schedule_options, source_argument, source_options
from goowe.stopping import interrupt_on_sigterm

if TYPE_CHECKING:
    from goowe.kafka.settings import Cluster

_POSITIVE = click.FloatRange(0, 1e15, min_open=True)


@click.command("replay")
@source_argument
@cluster_options
@source_options
@schedule_options
@click.option("--skip-label", metavar="CLASS", help="Send no label of this class.")
@click.option("--rate", type=_POSITIVE, metavar="R", help="Rows a second.  [default: all that Kafka takes]")
@click.option(
    "--commit-interval", type=Duration(), default="50ms", help="The span of a transaction, at a set pace."
)
@click.option(
    "--speed",
    type=_POSITIVE,
    metavar="X",
    help="Keep the pace of --time-column, X times as fast: 1 is as it was.",
)
@click.option("--format", type=click.Choice(["avro", "json"], case_sensitive=False), default="avro")
@click.option("--partitions", type=click.IntRange(1, 10_000), help="For new topics.  [default: 1]")
@click.option("--append", is_flag=True, help="Add to topics that already hold records.")
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
def command(
    source: tuple[str, ...],
    cluster: Cluster,
    source_settings: dict[str, Any],
    rate: float | None,
    speed: float | None,
    commit_interval: int,
    format: str,
    partitions: int | None,
    append: bool,
    as_json: bool,
    **labels: Any,
) -> None:
    """Send the features and labels of SOURCE, a file or a stream's name, to Kafka."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from goowe.evaluation.survey import Survey, survey_lines
    from goowe.operations.replay import Replay
    from goowe_replay import open_source
    from goowe_replay.pacing import paced
    from goowe_replay.schedule import schedule

    click.get_current_context().with_resource(interrupt_on_sigterm())
    stream = open_source(source, **source_settings)
    seed, delay = source_settings["seed"], labels["label_delay"]
    survey = Survey(stream, default_label=labels["skip_label"])
    # A generator's columns are known, and describing them would only delay its first rows.
    is_described = as_json or stream.roles.target is not None
    rounds = schedule(
        survey.watch(stream.batches()) if is_described else stream.batches(), seed=seed, **labels
    )
    rounds = chain([next(rounds)], rounds)  # What can be refused is refused before any topic is made.
    replay = Replay(cluster, format, partitions, append)
    console, started = Console(stderr=True), time.monotonic()
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    try:
        with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
            bar = progress.add_task("Rows", total=stream.rows)
            rounds = paced(rounds, rate=rate, speed=speed, tick=commit_interval / 1000)
            replay.send(rounds, lambda sent: progress.update(bar, completed=sent.rows))
    except BaseException:
        if replay.sent.rows:
            click.echo(
                f"Stopped after {replay.sent.rows:,} rows and {replay.sent.labels:,} labels.", err=True
            )
        raise
    seconds = time.monotonic() - started
    sent, features_topic, labels_topic = replay.sent, cluster.topic("features"), cluster.topic("labels")
    if as_json:
        summary = {
            "source": stream.name,
            "seed": seed,
            "label_delay": delay if isinstance(delay, int) else str(delay),
            "features_topic": features_topic,
            "labels_topic": labels_topic,
            "rows": sent.rows,
            "labels_sent": sent.labels,
            "seconds": seconds,
        }
        click.echo(json.dumps(summary | survey.to_record()))
        return
    timed_by = stream.roles.label_time or (None if delay else stream.roles.due)
    click.echo(
        f"Sent {sent.rows:,} rows to {features_topic} and {sent.labels:,} labels to {labels_topic} in "
        f"{seconds:.1f} s ({sent.rows / seconds:,.0f} rows a second; seed {seed}, "
        f"{'labels at their own times' if timed_by else f'label delay {delay}'})."
    )
    if is_described:
        click.echo("\n".join(["", *survey_lines(survey.to_record())]))
