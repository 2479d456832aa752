"""Advice for streams whose join counts show that something is missing."""

from goowe.task.summary import Summary

_ENOUGH_ROWS = 1000


def hints(summary: Summary) -> list[str]:
    counts = summary.join
    advice = []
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
    return advice
