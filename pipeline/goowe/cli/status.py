import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click

from goowe.cli.cluster_options import cluster_options
from goowe.values.printing import printable

if TYPE_CHECKING:
    from goowe.kafka.settings import Cluster

_HEADINGS = (
    "Model",
    "Owner",
    "Lag",
    "Learned",
    "Pending",
    "Latest",
    "Accuracy",
    "Majority",
    "Last label",
    "Snapshot",
)
_CAUSES_SHOWN, _CLEARED_SHOWN, _FIELDS_SHOWN = 5, 3, 5
_MEASURES = {
    "rare_precision": ("Precision of {}", "{:.2%}"),
    "rare_recall": ("Recall of {}", "{:.2%}"),
    "pr_auc": ("PR-AUC", "{:.4f}"),
    "accuracy": ("Accuracy", "{:.2%}"),
    "kappa": ("Kappa", "{:.4f}"),
    "g_mean": ("G-mean", "{:.4f}"),
    "log_loss": ("Log loss", "{:.4f}"),
    "roc_auc": ("ROC-AUC", "{:.4f}"),
    "alone_right": ("Rows that it alone got right", "{:,}"),
}


@click.command("status")
@cluster_options
@click.option(
    "--against", metavar="NAME", help="Compare with this pipeline, on the rows that both predicted."
)
@click.option("--against-predictions-topic", metavar="TOPIC", help="If that one has a --predictions-topic.")
@click.option("--json", "as_json", is_flag=True, help="Print everything as one JSON object.")
def command(
    cluster: Cluster, against: str | None, against_predictions_topic: str | None, as_json: bool
) -> None:
    """Show each model's owner, lag, quality and pending rows, the dead letters, and what needs attention."""
    import json

    if against is not None:
        from goowe.operations.versus import compare

        report = compare(cluster, against, against_predictions_topic)
    else:
        from goowe.operations.status import status

        report = status(cluster)
    if as_json:
        click.echo(json.dumps(report))
    elif against is not None:
        _show_comparison(report)
    else:
        _show_status(report)


def _show_comparison(report: dict[str, Any]) -> None:
    pipelines = report["pipelines"]
    lines = [("", *(f"{each['name']} ({each['learner']})" for each in pipelines))]
    for span, title in ("all", "All"), ("latest_quarter", "The latest"):
        scores = report[span]["scores"]
        lines.append((f"{title} {report[span]['rows']:,} rows", "", ""))
        lines += [
            (
                "  " + name.format(printable(scores[0]["rare_class"] or "")),
                *(_shown(each[key], form) for each in scores),
            )
            for key, (name, form) in _MEASURES.items()
            if any(each[key] is not None for each in scores)
        ]
    first = max(len(line[0]) for line in lines)
    _show_table([(line[0].ljust(first), *line[1:]) for line in lines])
    for each in pipelines:
        if each["warm_started"]:
            click.echo(
                f"Rows from before the warm start of {each['name']} are left out: it may have learned them."
            )


def _show_status(report: dict[str, Any]) -> None:
    total = report["total"]
    lines = [
        _HEADINGS,
        *(_line(str(each["partition"]), each["owner"] or "none", each) for each in report["partitions"]),
        _line("all", f"{total['workers']} worker(s)", total),
    ]
    _show_table(lines)
    for line in (
        *_rare_class(total["quality"]),
        *_decisions(total["decisions"]),
        *_dead_letters(total["dead_letters"]),
        *_silence(total),
    ):
        click.echo(printable(line))
    for line in (*_control(report["partitions"]), *report["hints"], *_alerts(report)):
        click.echo(printable(line))


def _control(models: list[dict[str, Any]]) -> Iterator[str]:
    from goowe.task.control import sentences

    for model in filter(lambda model: model["control"], models):
        for sentence in sentences(model["control"]):
            yield f"Model {model['partition']}: {sentence}" if len(models) > 1 else sentence


def _alerts(report: dict[str, Any]) -> Iterator[str]:
    several = len(report["partitions"]) > 1
    yield (
        f"Alerts: {len(report['alerts'])} open. docs/runbook.md says what to do."
        if report["alerts"]
        else "Alerts: none open."
    )
    for alert in report["alerts"]:
        yield from _alert(alert, f"since {_time(alert['time'])}", several)
    if cleared := report["cleared_alerts"][:_CLEARED_SHOWN]:
        yield "The latest that have cleared:"
    for alert in cleared:
        how = "taken as normal" if alert["state"] == "accepted" else "ended"
        yield from _alert(
            alert, f"from {_time(alert['time'])}, {how} {_time(alert['cleared_time'])}", several
        )


def _alert(alert: dict[str, Any], when: str, several: bool) -> Iterator[str]:
    model = f" in model {alert['partition']}" if several else ""
    yield f"  {alert['kind']}{model}, {when}; last well at {alert['learned_before']:,} labels learned"
    yield f"    {alert['message']}"


def _time(milliseconds: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(milliseconds // 1000))


def _rare_class(quality: dict[str, Any]) -> Iterator[str]:
    if (name := quality["rare_class"]) is not None:
        share = quality["rows_by_class"].get(name, 0) / quality["rows"]
        precision, recall = (_shown(quality[key], "{:.2%}") for key in ("rare_precision", "rare_recall"))
        area = "" if quality["pr_auc"] is None else f", PR-AUC {quality['pr_auc']:.4f}"
        yield f"The rare class {name!r} ({share:.2%} of rows): precision {precision}, recall {recall}{area}."


def _decisions(measures: dict[str, Any] | None) -> Iterator[str]:
    if measures and measures["alert_class"] is not None:
        precision, recall = (_shown(measures[key], "{:.2%}") for key in ("precision", "recall"))
        budget = f", on a budget of {measures['budget']}" if measures["budget"] else ""
        yield (
            f"Rows flagged as {measures['alert_class']!r}: {measures['alerts']:,} of {measures['rows']:,}"
            f"{budget}; precision {precision}, recall {recall}."
        )
    if measures and measures["importance"]:
        shares = (
            f"{name} {share:.0%}" for name, share in list(measures["importance"].items())[:_FIELDS_SHOWN]
        )
        yield f"Fields that matter: {', '.join(shares)}."


def _dead_letters(letters: dict[str, Any]) -> Iterator[str]:
    if not (count := letters["records"]):
        yield "Dead letters: none."
        return
    share = f"{letters['share']:.2%}" if letters["share"] >= 0.0001 else "under 0.01%"
    yield f"Dead letters: {count:,}, {share} of the records. After a fix, `goowe redrive` sends them back."
    shown, width = letters["causes"][:_CAUSES_SHOWN], len(f"{count:,}")
    for each in shown:
        yield f"  {each['records']:{width},}  {each['side']:8}  {each['cause']}"
    if rest := count - sum(each["records"] for each in shown):
        yield f"  {rest:{width},}  of other causes"


def _silence(total: dict[str, Any]) -> Iterator[str]:
    if rows := total["join"].get("rows_in_silence"):
        yield f"Not learned, as the label feed was silent when their windows closed: {rows:,} rows."


def _show_table(lines: Sequence[tuple[str, ...]]) -> None:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(cell.rjust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def _shown(value: float | None, form: str) -> str:
    return "-" if value is None else form.format(value)


def _line(name: str, owner: str, facts: dict[str, Any]) -> tuple[str, ...]:
    totals = (facts["quality"][key] for key in ("accuracy", "majority_accuracy", "last_label_accuracy"))
    shares = facts["recent"]["accuracy"], *totals
    return (
        name,
        printable(owner),
        *(_shown(facts[key], "{:,}") for key in ("lag", "learned", "pending")),
        *(_shown(share, "{:.2%}") for share in shares),
        _shown(facts["checkpoint_age"], "{:,.0f} s ago"),
    )
