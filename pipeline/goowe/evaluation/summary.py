"""A backtest's summary, for a person."""

from collections.abc import Iterator, Mapping
from dataclasses import fields
from typing import Any

from goowe.evaluation.decisions import decision_facts
from goowe.evaluation.survey import abridged
from goowe.evaluation.units import BYTES, in_units
from goowe.evaluation.waits import DEFAULT_WINDOW, as_duration
from goowe.quality.measures import Measures

Facts = list[tuple[str, float | str | None, str]]  # A title, a value and its format.

_FEW_CLASSES, _ALERTS_SHOWN = 10, 10


def summary_lines(summary: Mapping[str, Any]) -> Iterator[str]:
    own = {field.name: summary[field.name] for field in fields(Measures)}
    measures = Measures.from_record(own | {"rows": summary["scored_rows"]})
    facts: Facts = [
        ("Rows", f"{summary['rows']:,} ({summary['learned']:,} learned)", ""),
        *decision_facts(summary["decisions"]),
        *_quality(measures),
        (
            "Before the first label",
            f"{measures.unscored_rows:,}, not scored" if measures.unscored_rows else None,
            "",
        ),
        ("Rises in the error", summary["error_rises"], ""),
        ("Model", in_units(summary["model_bytes"], BYTES), ""),
        ("Learner's speed", f"{summary['rows_per_second'] or 0:,.0f} rows a second", ""),
        *_join(summary),
    ]
    own_times = summary["label_time_column"] or (summary["due_column"] and not summary["label_delay"])
    labels = "labels at their own times" if own_times else f"label delay {summary['label_delay']}"
    yield f"{summary['learner']} on {summary['source']}, seed {summary['seed']}, {labels}"
    yield from (f"{title:<23}{value:{style}}" for title, value, style in facts if value is not None)
    yield f"{'Trouble alerts':<23}{summary['alerts_raised'] or 'none'}"
    for alert in summary["alerts"][:_ALERTS_SHOWN]:
        yield f"  At row {alert['rows']:,}, {alert['kind']}: {alert['message']}"


def _quality(measures: Measures) -> Facts:
    overall: Facts = [
        ("Accuracy", measures.accuracy, ".2%"),
        ("  majority baseline", measures.majority_accuracy, ".2%"),
        ("  last-label baseline", measures.last_label_accuracy, ".2%"),
        ("Mean recall of classes", measures.recall, ".2%"),
        ("G-mean", measures.g_mean, ".2%"),
        ("Kappa", measures.kappa, ".4f"),
        ("Log loss", measures.log_loss, ".4f"),
        ("Calibration error", measures.calibration_error, ".4f"),
        ("ROC-AUC", measures.roc_auc, ".4f"),
    ]
    classes, rare = len(measures.rows_by_class), measures.rare_class
    if rare not in measures.rows_by_class or rare is None or classes > _FEW_CLASSES:
        return overall
    share = measures.rows_by_class[rare] / measures.rows
    precision = "never predicted" if measures.rare_precision is None else f"{measures.rare_precision:.2%}"
    its_own: Facts = [
        ("Rarest class", f"{abridged(rare)} ({share:.2%} of the rows)", ""),
        ("  its precision", precision, ""),
        ("  its recall", measures.rare_recall, ".2%"),
        ("  its PR-AUC", measures.pr_auc, ".4f"),
    ]
    # Accuracy says little where a class has under half of an even share.
    return its_own + overall if share < 0.5 / classes else overall + its_own


def _join(summary: Mapping[str, Any]) -> Facts:
    facts: Facts = []
    late, window, wait = summary["late_labels"], summary["join_window_ms"], summary["longest_wait_ms"]
    if late:
        facts.append(
            ("Labels lost as late", f"{late:,}, after the join window of {as_duration(window or 0)}", "")
        )
    if others := summary["refused_labels"] - late:
        facts.append(("Labels not joined", f"{others:,} (see --key-column, --match and --classes)", ""))
    if (sooner := summary["sooner_class"]) is not None:
        advice = "if rows say when their outcome is settled, give --due-column (to a worker, --due-field)"
        facts.append(("Sooner labels", f"{abridged(sooner)}; {advice}", ""))
    if late or wait > DEFAULT_WINDOW:
        needed = as_duration(wait)
        facts.append(
            ("Longest wait", f"{needed}; a worker needs --join-window {needed} to get every label", "")
        )
    return facts
