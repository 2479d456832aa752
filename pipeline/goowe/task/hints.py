"""Advice on options that seem to be missing or wrong. What changes in a running stream is an alert."""

from goowe.task.summary import Summary
from goowe.values import quote

_ENOUGH_ROWS = 1000


def hints(summary: Summary) -> list[str]:
    counts, advice = summary.join, list(summary.unmatched_options)
    few_labels = counts.rows >= _ENOUGH_ROWS and 0 < 2 * counts.labels < counts.rows
    if few_labels and summary.labels_heard == 1 and not summary.default_label:
        advice.append(
            "Labels are few and all alike. If only one class is ever reported, name the other with "
            "--default-label."
        )
    if counts.labels_late >= max(10, counts.labels / 20):
        advice.append("Many labels come after their rows have expired. Lengthen --join-window.")
    if counts.rows_skipped:
        advice.append("More rows wait than --max-pending allows, so only a sample of them is learned.")
    if summary.label_feed.silent and summary.default_label:
        advice.append(
            "The label feed is far quieter than it has been, so rows are not given the default label, and "
            "nothing is learned. Check the labels' producer."
        )
    if summary.sooner_class is not None:
        advice.append(
            f"Labels of the class {quote(summary.sooner_class)} come far sooner than the others, which skews "
            "what is learned. That is corrected for, but only in part: if rows say when their outcome is "
            "settled, name that field with --due-field."
        )
    if summary.rows_with_fields_left_out > counts.rows / 100 >= 1:
        advice.append(
            "Many rows are predicted without some of their fields, which found no free column. If names "
            "keep changing, as in a map keyed by ids, leave that field out with --drop."
        )
    return advice
