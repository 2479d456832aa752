// Each panel of the page, from the report of `goowe status` and the pipeline's past.

import { Chart } from "./charts.js";
import { $, bars, count, decimal, element, fill, keyed, moment, percent, plural, share, short, table } from "./dom.js";

const palette = (index) => `var(--c${index % 16})`;
const text = (words, mood = "") => element("span", `text ${mood}`, words);
const rough = (value) => (value == null ? "–" : short(Number(value.toPrecision(3))));

const PREDICTORS = [
  { name: "model", color: "var(--model)", strong: true },
  { name: "majority", color: "var(--majority)" },
  { name: "last label", color: "var(--last)" },
];
const RARE = [
  { name: "precision", color: "var(--c2)", strong: true },
  { name: "recall", color: "var(--c4)", strong: true },
];
const MEASURES = [
  ["Accuracy", "accuracy", percent],
  ["Majority baseline", "majority_accuracy", percent],
  ["Last-label baseline", "last_label_accuracy", percent],
  ["PR-AUC", "pr_auc", decimal],
  ["ROC-AUC", "roc_auc", decimal],
  ["Kappa", "kappa", decimal],
  ["G-mean", "g_mean", decimal],
  ["Log loss", "log_loss", decimal],
];
const charts = Object.fromEntries(["accuracy", "rare", "weights"].map((id) => [id, new Chart($(id))]));

const ofClass = (measures, key, name) => (Object.hasOwn(measures[key], name) ? measures[key][name] : null);
const showKey = (id, series) => fill($(id), series.map(({ name, color }) => keyed(name, color)));

function showAlerts(alerts, several) {
  $("alerts-panel").hidden = !alerts.length;
  table("alerts", ["Since", "Kind", "What has changed"], alerts.map((alert) => [
    moment(alert.time / 1000),
    element("strong", "", several ? `${alert.kind}, model ${alert.partition}` : alert.kind),
    text(alert.message),
  ]), "");
}

function showTiles(figures) {
  const { recent, quality, join, dead_letters: letters } = figures;
  const rare = quality.rare_class, latest = `latest ${plural(recent.rows, "label")}`;
  const span = (inAll) => (recent.rows ? `${latest}; ${percent(inAll)} in all` : "no label has been scored");
  const ofRare = (title, key) => [
    `${title} of ${rare ?? "the rarest class"}`,
    percent(ofClass(recent, key, rare)),
    span(ofClass(quality, key, rare)),
  ];
  const tiles = [
    ["Accuracy", percent(recent.accuracy), span(quality.accuracy)],
    ofRare("Precision", "precision_by_class"),
    ofRare("Recall", "recall_by_class"),
    ["Rises of the error", count(figures.error_rises), `and ${plural(figures.error_recoveries, "recovery", "recoveries")}`],
    ["Labels learned", count(figures.learned), `${plural(join.rows ?? 0, "row")} read`],
    ["Pending rows", count(figures.pending), `and ${plural(join.labels_waiting ?? 0, "waiting label")}`],
    ["Lag", count(figures.lag), "offsets yet to be committed"],
    ["Dead letters", count(letters.records), `${letters.records && letters.share < 1e-4 ? "under 0.01%" : percent(letters.share)} of the records`],
  ];
  fill($("tiles"), tiles.map(([title, figure, note]) =>
    element("div", "", element("dt", "", title), element("dd", "figure", figure), element("dd", "dim", note))));
}

function showQuality({ accuracy, rare, drifts }, { recent, quality }) {
  const noted = (points) => points.map((point) => ({ ...point, note: `${plural(point.labels, "label")} up to number` }));
  const marks = drifts.filter(({ direction }) => direction === "rose").map(({ x }) => x);
  const ifEmpty = "No label has been scored yet.";
  charts.accuracy.show({ points: noted(accuracy), series: PREDICTORS, marks, ifEmpty });
  showKey("accuracy-key", [...PREDICTORS, { name: "error rose", color: "var(--bad)" }]);
  charts.rare.show({ points: noted(rare), series: RARE, ifEmpty: "Too few labels of a second class." });
  showKey("rare-key", RARE);
  const name = quality.rare_class;
  $("rare-title").textContent = name == null
    ? "The rarest class"
    : `The rarest class, ${name}: ${share(ofClass(quality, "rows_by_class", name) / quality.rows)} of the labels`;

  const spans = [recent, quality];
  table("quality", ["", `Latest ${count(recent.rows)}`, "In all"], [
    ...MEASURES.filter(([, key]) => quality[key] != null).map(([title, key, form]) => [title, ...spans.map((span) => form(span[key]))]),
    ...Object.keys(quality.recall_by_class).map((each) => (
      [`Recall of ${each}`, ...spans.map((span) => percent(ofClass(span, "recall_by_class", each)))])),
  ], ifEmpty);
  table("drifts", ["Time", "Shift", "Error"], drifts.toReversed().map(({ time, direction, error_before: before, error_after: after }) => [
    moment(time),
    direction === "rose" ? element("span", "bad", "rise") : element("span", "good", "recovery"),
    `${share(before)} → ${share(after)}`,
  ]), "None in the latest reports.");
}

// What it is now, and what it usually is where that differs.
function against(now, usual, form, title = "") {
  const usually = usual == null || form(usual) === form(now) ? [] : [element("span", "dim", ` usually ${form(usual)}`)];
  return element("span", "", element("span", "narrow dim", title), form(now), ...usually);
}

function showProfiles({ profiles = [], class_profiles: classes = [] }) {
  table("fields", ["Field", "Kind", "Missing", "Typical size", "Different values"], profiles.map((field) => [
    text(field.name, field.alert ? "bad" : ""),
    field.alert ? element("span", "bad", field.alert) : field.kind,
    against(field.missing, field.usual_missing, share, "missing "),
    field.size == null ? "" : against(field.size, field.usual_size, rough, "size "),
    against(field.values, field.usual_values, count, "values "),
  ]), "Too few rows have come.");
  table("classes", ["Class", "Mean score", "Share of labels"], classes.map((each) => [
    text(each.name),
    against(each.score, each.usual_score, share, "score "),
    against(each.share, each.usual_share, share, "labels "),
  ]), "Too few labels have come.");
}

function showDecisions(decisions) {
  $("decisions-panel").hidden = $("importance-panel").hidden = !decisions;
  if (!decisions) return;
  const fields = Object.entries(decisions.importance).map(([name, part]) => ({ name, color: "var(--c0)", share: part }));
  bars("importance", fields, "They come from the rows that are explained: see --explain.");
  table("decisions", null, decisions.alert_class == null ? [] : [
    ["Class", decisions.alert_class],
    ["Rows flagged", `${count(decisions.alerts)} of ${count(decisions.rows)}`],
    ["Of those, with a label", count(decisions.labelled_alerts)],
    ["Of those, right", count(decisions.true_alerts)],
    ["Precision", percent(decisions.precision)],
    ["Recall", percent(decisions.recall)],
    ["Budget", decisions.budget ?? "none"],
    ["Threshold now", decimal(decisions.threshold)],
  ], "No rows are being flagged.");
}

function showVote(votes) {
  const shares = votes.map((vote) => new Map(Object.entries(vote.shares)));
  const names = [...new Set(shares.flatMap((each) => [...each.keys()]))];
  // A member that has a number keeps its colour while others come and go.
  const series = names.map((name, at) => ({ name, color: palette(Number(name.match(/ (\d+)$/)?.[1] ?? at)) }));
  const points = votes.map((vote, at) => ({ ...vote, note: "At label", values: names.map((name) => shares[at].get(name)) }));
  const ifEmpty = "No weights have been reported.";
  charts.weights.show({ points, series, stacked: true, ifEmpty });
  bars("kinds", series.map((each) => ({ ...each, share: shares.at(-1).get(each.name) })).filter((each) => each.share != null), ifEmpty);
}

function showVersions(versions, several) {
  const rows = versions.toSorted((a, b) => b.time - a.time).map((version) => [
    moment(version.time),
    ...(several ? [count(version.partition)] : []),
    count(version.learned),
    percent(version.quality?.accuracy),
    decimal(version.quality?.log_loss),
    version.abandoned ? `${version.reason}; rolled back` : version.reason,
  ]);
  const headings = ["Taken", ...(several ? ["Model"] : []), "Learned", "Accuracy", "Log loss", "Why"];
  table("versions", headings, rows, "None has been kept yet.");
}

function showJoin(join) {
  const outcomes = [
    ["Read", join.rows, join.labels],
    ["Joined", join.labels_joined, join.labels_joined],
    ["Waiting", join.rows_pending, join.labels_waiting],
    ["Given the default label", join.rows_defaulted],
    ["Closed in a silence", join.rows_in_silence],
    ["Corrected later", undefined, join.labels_corrected],
    ["Expired, or came late", join.rows_expired, join.labels_late],
    ["Dead letters", join.rows_refused, join.labels_refused],
    ["Repeated", join.rows_repeated, join.labels_repeated],
    ["Outside the sample", join.rows_skipped, join.labels_skipped],
    ["Without a key", join.rows_keyless],
  ].filter(([, rows, labels], at) => at < 3 || rows || labels);
  table("join", ["", "Rows", "Labels"], outcomes.map(([title, rows, labels]) => [title, count(rows), count(labels)]));
}

function showDeadLetters(letters, { causes }) {
  table("letters", ["Time", "Origin", "Cause"], letters.map(({ time, topic, partition, offset, cause }) => (
    [moment(time), `${topic} [${partition}] at ${offset}`, text(cause)])), "None.");
  table("causes", null, causes.map(({ side, cause, records }) => [`${side}: ${cause}`, count(records)]), "None.");
}

function showModels({ status, model }) {
  const line = (title, number, owner, figures) => {
    const link = Object.assign(element("a", "", title), { href: `#${number ?? "all"}` });
    if (number === model) link.ariaCurrent = "true";
    const { recent, learned, pending, lag, error_rises: rises, dead_letters: letters, checkpoint_age: age } = figures;
    const counts = [learned, pending, lag, rises, letters.records].map(count);
    return [link, percent(recent.accuracy), ...counts, age == null ? "–" : `${count(Math.round(age))} s ago`, owner];
  };
  const all = line("All", null, plural(status.total.workers, "worker"), status.total);
  const each = status.partitions.map((one) => line(`Model ${one.partition}`, one.partition, one.owner ?? "none", one));
  const headings = ["Show", "Latest accuracy", "Learned", "Pending", "Lag", "Rises", "Dead letters", "Snapshot", "Worker"];
  table("models", headings, each.length > 1 ? [all, ...each] : each);
}

export function showPanels(pipeline) {
  const { status, model } = pipeline, several = status.partitions.length > 1;
  const figures = model == null ? status.total : status.partitions[model];
  for (const note of document.querySelectorAll(".of-model")) note.textContent = several ? `in model ${model ?? 0}` : "";
  showAlerts(status.alerts.filter(({ partition }) => model == null || partition === model), several);
  showTiles(figures);
  showQuality(pipeline, figures);
  showProfiles(status.partitions[model ?? 0]);
  showDecisions(figures.decisions);
  showVote(pipeline.votes);
  showVersions(pipeline.versions, several);
  showJoin(figures.join);
  showDeadLetters(pipeline.letters, figures.dead_letters);
  showModels(pipeline);
}
