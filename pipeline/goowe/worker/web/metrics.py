"""The worker's Prometheus metrics. No label holds a record's value, and their number is bounded."""

from collections.abc import Iterator
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from goowe.quality.alerts.alert import KINDS
from goowe.worker.context import Context
from goowe.worker.watch import History
from goowe.worker.web.health import Health

Sample = tuple[str, dict[str, str], float | None]

# A name that ends in _total is a counter's. docs/monitoring.md has the same list.
METRICS = {
    "goowe_info": "The pipeline's name.",
    "goowe_live": "1 unless the worker has stalled.",
    "goowe_ready": "1 unless the worker has stalled, or waits for something.",
    "goowe_partitions": "Models that this worker runs.",
    "goowe_standby_models": "Models that this worker follows, and could take over warm.",
    "goowe_lag_records": "Offsets of both inputs that are not yet committed.",
    "goowe_repartition_lag_records": "Offsets of the inputs that are not yet copied.",
    "goowe_checkpoint_timestamp_seconds": "When the last snapshot was taken or restored.",
    "goowe_paused": "1 while learning is paused.",
    "goowe_alert": "1 for each open alert, and each field that it names.",
    "goowe_alerts_open": "Open alerts.",
    "goowe_alerts_raised_total": "Alerts raised.",
    "goowe_label_feed_silent": "1 while labels come far more rarely than they have.",
    "goowe_records_total": "Records read.",
    "goowe_dead_letters_total": "Records that became dead letters.",
    "goowe_waiting_records": "Rows that wait for a label, and labels that wait for a row.",
    "goowe_unlearned_rows_total": "Rows that were predicted and will not be learned.",
    "goowe_unused_labels_total": "Labels that were sound but taught nothing.",
    "goowe_defaulted_rows_total": "Rows that were given the default label.",
    "goowe_learned_rows_total": "Rows learned and scored, without those of a warm start.",
    "goowe_correct_predictions_total": "Learned rows that were predicted rightly.",
    "goowe_window_accuracy_ratio": "Accuracy over the latest 1,000 labels.",
    "goowe_window_kappa": "Cohen's kappa over the latest 1,000 labels.",
    "goowe_window_g_mean": "The geometric mean of the recalls over the latest 1,000 labels.",
    "goowe_window_log_loss": "Log loss over the latest 1,000 labels.",
    "goowe_window_calibration_error": "Calibration error over the latest 1,000 labels.",
    "goowe_window_roc_auc": "ROC-AUC over the latest 1,000 labels, for two classes.",
    "goowe_window_pr_auc": "PR-AUC of the rarer of two classes over the latest 1,000 labels.",
    "goowe_drifts_total": "Shifts of the error.",
    "goowe_decision_alerts_total": "Rows flagged as the --alert-class.",
    "goowe_decision_labelled_alerts_total": "Flagged rows whose labels have come.",
    "goowe_decision_true_alerts_total": "Flagged rows that were of the class.",
    "goowe_decision_positives_total": "Labelled rows of the class, flagged or not.",
    "goowe_decision_threshold": "The probability from which a row is now flagged.",
    "goowe_vote_ratio": "The share of the members' absolute weights that each kind has.",
}
_LONGEST_NAME = 200
_ACCURACIES = {"model": "accuracy", "majority": "majority_accuracy", "last_label": "last_label_accuracy"}
_MEASURES = ("kappa", "g_mean", "log_loss", "calibration_error", "roc_auc", "pr_auc")


class _Collector:
    def __init__(self, context: Context, health: Health) -> None:
        self._context, self._health = context, health

    def collect(self) -> Iterator[Metric]:
        families: dict[str, CounterMetricFamily | GaugeMetricFamily] = {}
        for name, labels, value in self._samples():
            if value is None:
                continue
            if name not in families:
                family = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
                families[name] = family(name, METRICS[name], labels=list(labels))
            families[name].add_metric(list(labels.values()), value)
        return iter(families.values())

    def _samples(self) -> Iterator[Sample]:
        context, progress_by_model, copier = (
            self._context,
            self._health.progress_by_model,
            self._health.copier,
        )
        stalls, waits = self._health.check()
        yield "goowe_info", {"pipeline": context.options.cluster.name}, 1
        yield "goowe_live", {}, not stalls
        yield "goowe_ready", {}, not (stalls or waits)
        yield "goowe_partitions", {}, len(progress_by_model)
        yield "goowe_standby_models", {}, sum(self._health.standbys().values())
        yield "goowe_repartition_lag_records", {}, copier.lag if copier else None
        for number, progress in progress_by_model.items():
            place = {"partition": str(number)}
            yield "goowe_lag_records", place, progress.lag
            if history := context.watch.histories.get(number):
                yield from ((name, place | labels, value) for name, labels, value in _of_model(history))


def _of_model(history: History) -> Iterator[Sample]:
    summary = history.summary
    counts, total, window = summary["join"], summary["quality"], summary["recent"]
    yield "goowe_checkpoint_timestamp_seconds", {}, summary["snapshot_time"]
    yield "goowe_paused", {}, summary["control"]["paused"]
    yield from _of_alerts(summary)
    yield "goowe_label_feed_silent", {}, summary["label_feed"]["silent"]
    for side, noun, waiting in ("features", "rows", "rows_pending"), ("labels", "labels", "labels_waiting"):
        yield "goowe_records_total", {"input": side}, counts[noun]
        yield "goowe_dead_letters_total", {"input": side}, counts[f"{noun}_refused"]
        yield "goowe_waiting_records", {"input": side}, counts[waiting]
    for reason in "keyless", "repeated", "skipped", "expired", "in_silence":
        yield "goowe_unlearned_rows_total", {"reason": reason}, counts[f"rows_{reason}"]
    for reason in "repeated", "skipped", "late":
        yield "goowe_unused_labels_total", {"reason": reason}, counts[f"labels_{reason}"]
    yield "goowe_defaulted_rows_total", {}, counts["rows_defaulted"]
    yield "goowe_learned_rows_total", {}, total["rows"]
    for predictor, measure in _ACCURACIES.items():
        right = round((total[measure] or 0) * total["rows"])
        yield "goowe_correct_predictions_total", {"predictor": predictor}, right
        yield "goowe_window_accuracy_ratio", {"predictor": predictor}, window.get(measure)
    for measure in _MEASURES:
        yield f"goowe_window_{measure}", {}, window.get(measure)
    for direction, count in ("rose", summary["error_rises"]), ("fell", summary["error_recoveries"]):
        yield "goowe_drifts_total", {"direction": direction}, count
    if (decisions := summary["decisions"]) and decisions["alert_class"] is not None:
        for count in "alerts", "labelled_alerts", "true_alerts", "positives":
            yield f"goowe_decision_{count}_total", {}, decisions[count]
        yield "goowe_decision_threshold", {}, decisions["threshold"]
    for kind, share in history.shares_by_kind().items():
        yield "goowe_vote_ratio", {"kind": kind}, share


def _of_alerts(summary: dict[str, Any]) -> Iterator[Sample]:
    alerts = summary["alerts"]
    named = ((alert["kind"], name[:_LONGEST_NAME]) for alert in alerts for name in alert["fields"] or [""])
    for kind, name in dict.fromkeys(named):
        yield "goowe_alert", {"kind": kind, "field": name}, 1
    yield "goowe_alerts_open", {}, len(alerts)
    for kind in KINDS:  # From 0, so that Prometheus sees the first as a rise.
        yield "goowe_alerts_raised_total", {"kind": kind}, summary["alerts_raised"].get(kind, 0)


def new_registry(context: Context, health: Health) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_Collector(context, health))
    ProcessCollector(registry=registry)
    return registry
