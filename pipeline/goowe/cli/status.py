from typing import TYPE_CHECKING, Any

import click

from goowe.cli.cluster_options import cluster_options

if TYPE_CHECKING:
    from goowe.kafka.settings import Cluster

_HEADINGS = (
    "Partition",
    "Owner",
    "Lag",
    "Learned",
    "Pending",
    "Accuracy",
    "Majority",
    "Last label",
    "Snapshot",
)


@click.command("status")
@cluster_options
@click.option("--json", "as_json", is_flag=True, help="Print everything as one JSON object.")
def command(cluster: "Cluster", as_json: bool) -> None:
    """Show each partition's owner, lag, quality, pending rows and checkpoint age."""
    import json

    from goowe.worker.status import status

    report = status(cluster)
    if as_json:
        click.echo(json.dumps(report))
        return
    total = report["total"]
    lines = [
        _HEADINGS,
        *(_line(str(each["partition"]), each["owner"] or "none", each) for each in report["partitions"]),
        _line("all", f"{total['workers']} worker(s)", total),
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(cell.rjust(width) for cell, width in zip(line, widths, strict=True)))
    for hint in report["hints"]:
        click.echo(hint)


def _line(name: str, owner: str, facts: dict[str, Any]) -> tuple[str, ...]:
    def shown(value: float | None, form: str) -> str:
        return "-" if value is None else form.format(value)

    shares = (facts["quality"].get(key) for key in ("accuracy", "majority_accuracy", "last_label_accuracy"))
    return (
        name,
        "".join(filter(str.isprintable, owner)),
        *(shown(facts[key], "{:,}") for key in ("lag", "learned", "pending")),
        *(shown(share, "{:.2%}") for share in shares),
        shown(facts["checkpoint_age"], "{:,.0f} s ago"),
    )
