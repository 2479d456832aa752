"""The demo's picture for a terminal, its line for a log, and its summary."""

import math
from typing import Any

import numpy as np
from rich.console import Group, RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from goowe.demo.story import Story
from goowe.values.printing import printable

_BLOCKS = " ▁▂▃▄▅▆▇█"
_AXIS = 6
_BAR = 16
_OTHER_LINES = 9


def picture(story: Story, width: int, height: int) -> RenderableType:
    alerts = _alerts(story)
    spare = height - _OTHER_LINES - len(alerts)
    chart_height = min(14, max(4, spare // 3 + 1, spare - len(story.members)))
    return Group(
        _line(story.title, "bold"),
        _line(f"Dashboard {story.dashboard}   Kafka {story.broker}   Ctrl-C stops", "dim"),
        _progress(story),
        Text(),
        _line(_scores(story)),
        *_chart(story, max(1, width - _AXIS), chart_height),
        *alerts,
        _members(story, width, max(1, spare - chart_height)),
    )


def log_line(story: Story) -> str:
    return "\n".join([f"{story.sent:,} rows. {_scores(story)}", *map(str, _alerts(story)[1:][-1:])])


def summary(story: Story, totals: dict[str, Any]) -> str:
    quality = totals["quality"]
    shares = {
        "Accuracy": quality["accuracy"],
        "  majority baseline": quality["majority_accuracy"],
        "  last-label baseline": quality["last_label_accuracy"],
    }
    facts = {"Rows": f"{story.sent:,} ({totals['learned']:,} learned)"}
    if (decisions := totals["decisions"]) and decisions["alert_class"]:
        facts["Alerts"] = f"{decisions['alerts']:,} of class {printable(decisions['alert_class'])}"
        shares = {f"  their {name}": decisions[name] for name in ("precision", "recall")} | shares
    facts |= {title: f"{share:.2%}" for title, share in shares.items() if share is not None}
    if quality["log_loss"] is not None:
        facts["Log loss"] = f"{quality['log_loss']:.4f}"
    facts["Rises in the error"] = str(len(story.drifts))
    return "\n".join([story.title, *(f"{title:<23}{fact}" for title, fact in facts.items())])


def _line(text: str, style: str = "") -> Text:
    return Text(text, style, no_wrap=True, overflow="ellipsis")


def _progress(story: Story) -> Table:
    grid = Table.grid(padding=(0, 1), expand=True)
    grid.add_column(ratio=1)
    of = f" of {story.rows:,}" if story.rows else ""
    grid.add_row(ProgressBar(story.rows, story.sent), _line(f"{story.sent:,}{of} rows"))
    return grid


def _scores(story: Story) -> str:
    if story.latest is None:
        return "Waiting for the first labels."
    if (flagged := story.decisions) and story.curve:
        return (
            f"Alerts caught {story.curve[-1][1]:.0%} of class {printable(flagged['alert_class'])} lately, "
            f"and {flagged['recall']:.0%} in all; {flagged['precision'] or 0:.0%} of them were right"
        )
    window, total = story.latest["window"], story.latest["total"]
    return (
        f"Accuracy {window['accuracy']:.1%} (majority {window['majority_accuracy']:.1%}, last label "
        f"{window['last_label_accuracy']:.1%}); {total['accuracy']:.1%} since the start"
    )


def _alerts(story: Story) -> list[Text]:
    lines = [
        _line(printable(f"{key}  {'; '.join(reason['text'] for reason in alert['reasons'][:2])}"), "red")
        for key, alert in story.alerts
    ]
    return [_line("Latest alerts", "dim"), *lines] if lines else []


def _chart(story: Story, width: int, height: int) -> list[Text]:
    """The curve over the whole stream, with a mark under each detected drift."""
    if not story.curve:
        return [Text()] * (height + 1)
    learned, shares = np.array(story.curve).T
    span = max(story.rows or 0, learned[-1])
    edges = np.linspace(0, span, width + 1)[: math.ceil(learned[-1] / span * width) + 1]
    # Each column is the mean of the reports that cover it.
    area = np.cumsum(shares * np.diff(learned, prepend=0))
    edges[-1] = min(edges[-1], learned[-1])
    columns = np.diff(np.interp(edges, [0, *learned], [0, *area])) / np.maximum(np.diff(edges), 1e-9)
    floor = min(0.9, max(0, math.floor(columns.min() * 10 - 0.1) / 10))
    eighths = np.rint((columns - floor) / (1 - floor) * height * 8).astype(int)
    lines = []
    for level in reversed(range(height)):
        tick = {height - 1: "100%", 0: f"{floor:.0%}"}.get(level, "")
        blocks = "".join(_BLOCKS[fill] for fill in np.clip(eighths - 8 * level, 0, 8))
        lines.append(Text.assemble((f"{tick:>{_AXIS - 2}} │", "dim"), (blocks, "green"), no_wrap=True))
    marked = {min(width - 1, int(drift / span * width)) for drift in story.drifts}
    marks = "".join("▲" if column in marked else " " for column in range(width))
    return [*lines, Text.assemble(("drift ", "dim"), (marks, "yellow"), no_wrap=True)]


def _members(story: Story, width: int, most: int) -> Table:
    heaviest = sorted(story.members, key=lambda member: -abs(member["weight"]))[:most]
    shown = sorted(heaviest, key=lambda member: (member["kind"], member["id"]))
    names = [f"{member['kind']} {member['id']}" for member in shown]
    heading = "Member" if len(shown) == len(story.members) else f"Top {len(shown)} of {len(story.members)}"
    room = width - max(map(len, [heading, *names])) - _BAR - 24
    past = list(story.past_weights)[-room:] if room > 0 else []
    largest = (
        max((abs(weight) for weights in story.past_weights for weight in weights.values()), default=0) or 1
    )
    largest_now = max((abs(member["weight"]) for member in shown), default=0) or 1

    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column(heading, no_wrap=True)
    table.add_column("Age", justify="right", width=9)
    table.add_column("Weight", justify="right", width=7)
    table.add_column("", width=_BAR)
    table.add_column("Lately", no_wrap=True)
    for name, member in zip(names, shown, strict=True):
        weight = member["weight"]
        bar = Text("━" * round(abs(weight) / largest_now * _BAR), "cyan" if weight >= 0 else "red")
        shares = (max(0, weights.get(member["id"], 0)) / largest for weights in past)
        lately = Text("".join(_BLOCKS[round(share * 7)] for share in shares), "cyan")
        table.add_row(Text(name), f"{member['age']:,}", f"{weight:.3f}", bar, lately)
    return table
