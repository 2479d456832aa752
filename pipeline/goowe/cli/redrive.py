"""goowe redrive"""

from typing import TYPE_CHECKING

import click

from goowe.cli.cluster_options import cluster_options
from goowe.cli.confirmation import confirm
from goowe.cli.options import Moment

if TYPE_CHECKING:
    from goowe.kafka.settings import Cluster
    from goowe.operations.redrive import Outcome


@click.command("redrive")
@cluster_options
@click.option("--cause", metavar="TEXT", multiple=True, help="Only those whose cause holds this text.")
@click.option(
    "--topic", metavar="TOPIC", multiple=True, help="Only those from features, labels or this topic."
)
@click.option("--since", type=Moment(), help="Only those refused since then: 2026-01-31T09:00Z, or 2h ago.")
@click.option("--until", type=Moment(), help="Only those refused before then.")
@click.option("--dry-run", is_flag=True, help="Count them, and send nothing.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
def command(
    cluster: Cluster,
    cause: tuple[str, ...],
    topic: tuple[str, ...],
    since: float | None,
    until: float | None,
    dry_run: bool,
    yes: bool,
) -> None:
    """Send dead letters back to their topics after a fix, each once."""
    from goowe.operations.redrive import Choice, Redrive

    start, end = (None if seconds is None else int(1000 * seconds) for seconds in (since, until))
    redrive = Redrive(cluster, Choice(cause, topic, start, end))
    outcome = redrive.plan()
    if dry_run or not outcome.sent:
        _show(outcome, "Would send")
        return
    if not yes:
        _show(outcome, "This sends", err=True)
        confirm("Every reader of those topics will get them again. Send them?", "Nothing was sent.")
    _show(redrive.carry_out(), "Sent")


def _show(outcome: Outcome, verb: str, err: bool = False) -> None:
    lines = [f"{verb} {count:,} dead letter(s) back to {topic}." for topic, count in outcome.sent.items()]
    lines += [f"{count:,} stay, as {reason}." for reason, count in outcome.left.items()]
    click.echo("\n".join(lines) or "No dead letter matches.", err=err)
