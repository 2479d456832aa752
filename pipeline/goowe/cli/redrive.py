"""goowe redrive"""

import time
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import click

from goowe.cli.cluster_options import cluster_options
from goowe.cli.confirmation import confirm
from goowe.cli.options import Duration

if TYPE_CHECKING:
    from goowe.kafka.settings import Cluster
    from goowe.operations.redrive import Outcome


class _Moment(click.ParamType):
    """Milliseconds since 1970, from an ISO date and time or from how long ago it was."""

    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        try:
            moment = datetime.fromisoformat(str(value))
            return int(1000 * moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
        except ValueError:
            try:
                return int(1000 * time.time()) - Duration().convert(value, param, ctx)
            except click.BadParameter:
                self.fail(f"{value!r} is neither a time such as 2026-01-31T09:00Z nor an age such as 2h.")


@click.command("redrive")
@cluster_options
@click.option("--cause", metavar="TEXT", multiple=True, help="Only those whose cause holds this text.")
@click.option(
    "--topic", metavar="TOPIC", multiple=True, help="Only those from features, labels or this topic."
)
@click.option("--since", type=_Moment(), help="Only those refused since then: 2026-01-31T09:00Z, or 2h ago.")
@click.option("--until", type=_Moment(), help="Only those refused before then.")
@click.option("--dry-run", is_flag=True, help="Count them, and send nothing.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
def command(
    cluster: Cluster,
    cause: tuple[str, ...],
    topic: tuple[str, ...],
    since: int | None,
    until: int | None,
    dry_run: bool,
    yes: bool,
) -> None:
    """Send dead letters back to their topics after a fix, each once."""
    from goowe.operations.redrive import Choice, Redrive

    redrive = Redrive(cluster, Choice(cause, topic, since, until))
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
