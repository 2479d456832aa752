"""Whether the label feed is far quieter than it has been, by a cumulative sum of the labels that it owes.

It goes by rows and not by time, so a night or an outage with neither rows nor labels is no silence.
"""

from typing import Any

import numpy as np

from goowe.native.jit import kernel

_QUIETER = 8.0  # A label pays for this many, so the debt grows only below an eighth of the usual rate.
_LEAST_DEBT = 12.0
_LEAST_LABELS = 8  # Before these, the feed has no usual rate.
_PERIOD_LABELS, _PERIOD_WINDOWS = 64, 4

FEED = np.dtype(
    [(name, "f8") for name in ("rate", "debt", "peak", "missing", "forgiven")]
    # The largest debts of this period. One that came three times, as with a daily batch, is usual.
    + [(name, "f8") for name in ("largest", "second", "third", "earlier_third")]
    + [(name, "i8") for name in ("rows", "labels", "earlier_rows", "earlier_labels", "quiet_rows", "silent")]
    # Rows below these serials were waiting in a spell: whose backlog may yet come, or did not.
    + [("unsure_below", "i8"), ("lost_below", "i8")]
    # The most rows that have come between a row and its label. Rows below `outwaited_below` had waited
    # twice as long when the feed was last well.
    + [("longest_wait", "i8"), ("outwaited_below", "i8")]
)


@kernel(_nrt=False, forceinline=True)
def _bearable_debt(feed: Any) -> Any:
    return max(_LEAST_DEBT, 3 * max(feed["third"], feed["earlier_third"]))


@kernel(_nrt=False, forceinline=True)
def note_row(feed: Any) -> None:
    feed["rows"] += 1
    feed["quiet_rows"] += 1
    feed["debt"] += feed["rate"]
    feed["missing"] += feed["rate"]
    if feed["debt"] > _bearable_debt(feed):
        feed["silent"] = 1


@kernel(_nrt=False, forceinline=True)
def note_label(feed: Any) -> None:
    """Any label helps to make up a backlog, even one that is too late for its row."""
    feed["missing"] -= 1
    if feed["missing"] <= feed["forgiven"]:
        feed["unsure_below"] = 0


@kernel(_nrt=False, forceinline=True)
def note_joined(feed: Any, serial: Any, pending: Any, next_serial: Any) -> None:
    """Only a label that meets its row shows that the feed is alive."""
    feed["labels"] += 1
    feed["longest_wait"] = max(feed["longest_wait"], next_serial - serial)
    feed["peak"] = max(feed["peak"], feed["debt"])
    feed["debt"] = max(0.0, min(feed["debt"], 2 * _bearable_debt(feed)) - _QUIETER)
    if feed["debt"] == 0:
        _settle(feed, pending, next_serial)
    ends_period = feed["labels"] >= _PERIOD_LABELS and feed["rows"] >= _PERIOD_WINDOWS * pending
    if ends_period:
        feed["earlier_rows"], feed["earlier_labels"] = feed["rows"], feed["labels"]
        feed["earlier_third"] = feed["third"]
        feed["rows"] = feed["labels"] = 0
        feed["largest"] = feed["second"] = feed["third"] = 0.0
    labels = feed["labels"] + feed["earlier_labels"]
    # A spell keeps the rate from before it, until a whole period shows that the lower one has come to stay.
    if labels >= _LEAST_LABELS and (ends_period or not feed["silent"]):
        feed["rate"] = labels / max(1, feed["rows"] + feed["earlier_rows"])


@kernel(_nrt=False, forceinline=True)
def _settle(feed: Any, pending: Any, next_serial: Any) -> None:
    peak = feed["peak"]
    feed["third"] = max(feed["third"], min(peak, feed["second"]))
    feed["second"] = max(feed["second"], min(peak, feed["largest"]))
    feed["largest"] = max(feed["largest"], peak)
    # A spell that is a small part of a window costs few labels, and is not worth a window's rows.
    if feed["silent"] and 16 * feed["quiet_rows"] > pending:
        feed["lost_below"] = max(feed["lost_below"], feed["unsure_below"])
        feed["unsure_below"], feed["forgiven"] = next_serial, peak / 4
    elif not feed["unsure_below"]:
        feed["missing"] = 0.0
    # Until a whole window's rows have closed, the slowest labels may be yet to show.
    rows, labels = feed["rows"] + feed["earlier_rows"], feed["labels"] + feed["earlier_labels"]
    if labels >= _PERIOD_LABELS and rows >= 2 * pending:
        feed["outwaited_below"] = next_serial - 2 * feed["longest_wait"]
    feed["silent"] = feed["quiet_rows"] = 0
    feed["peak"] = 0.0


@kernel(_nrt=False, forceinline=True)
def was_heard_for(feed: Any, serial: Any) -> Any:
    """Whether this row's label, if it has one, would have come."""
    was_alive = not feed["silent"] or serial < feed["outwaited_below"]
    return was_alive and serial >= max(feed["unsure_below"], feed["lost_below"])
