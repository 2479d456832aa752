// Asks the worker how it stands once a second, and draws that. All text goes in as text nodes.

import { Chart } from "./charts.js";

const $ = (id) => document.getElementById(id);
const NONE = "–";
const count = (value) => value?.toLocaleString("en") ?? NONE;
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 }).format;
const percent = (value) => (value == null ? NONE : `${(100 * value).toFixed(1)}%`);
const decimal = (value) => value?.toFixed(3) ?? NONE;
const clock = (seconds) => new Date(1000 * seconds).toLocaleTimeString("en-GB");
const palette = (index) => `var(--c${index % 12})`;
const PERCENT_AXIS = { range: [0, 100], label: (value) => `${value}%` };

const PREDICTORS = [
  { name: "model", color: "var(--model)", strong: true },
  { name: "majority", color: "var(--majority)" },
  { name: "last label", color: "var(--last)" },
];
const MEASURES = [
  ["PR-AUC", "pr_auc", decimal],
  ["Accuracy", "accuracy", percent],
  ["Majority baseline", "majority_accuracy", percent],
  ["Last-label baseline", "last_label_accuracy", percent],
  ["Kappa", "kappa", decimal],
  ["G-mean", "g_mean", decimal],
  ["Log loss", "log_loss", decimal],
  ["ROC-AUC", "roc_auc", decimal],
];
const STATES = { idle: "good", working: "good", recovering: "wait", stalled: "bad" };

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

function patch(className, color, width = "") {
  const node = element("span", className);
  Object.assign(node.style, { color, width });
  return node;
}

// What has not changed is left alone, so that it can be selected and clicked.
function fill(id, children) {
  const old = $(id).children;
  const same = old.length === children.length && children.every((child, at) => child.isEqualNode(old[at]));
  if (!same) $(id).replaceChildren(...children);
}

function table(id, headings, rows, ifEmpty) {
  const row = (tag, cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
  const head = headings ? [row("th", headings)] : [];
  fill(id, rows.length ? [...head, ...rows.map((cells) => row("td", cells))] : [element("tr", "dim", element("td", "", ifEmpty))]);
}

function showHealth(text, mood, notices) {
  Object.assign($("health"), { textContent: text, className: `pill ${mood}` });
  fill("notices", notices.map(([className, notice]) => element("li", className, notice)));
}

function showTiles(state, detail, line) {
  const latest = detail.window ?? detail.total;
  const baseline = latest.rows ? Math.max(latest.majority_accuracy, latest.last_label_accuracy) : null;
  const tiles = [
    ["Accuracy", percent(latest.accuracy), `best baseline ${percent(baseline)}`],
    ["Labels learned", count(line.learned), `${count(detail.join.rows)} rows read`],
    ["Lag", count(line.lag), state.uncopied == null ? "records to commit" : `and ${count(state.uncopied)} to repartition`],
    ["Pending rows", count(line.pending), `${count(detail.join.labels_waiting)} labels wait`],
    ["Drift events", count(line.drifts), detail.drifts.length ? `last at ${clock(detail.drifts.at(-1).time)}` : "none seen"],
    ["Dead letters", count(line.dead_letters), `${count(detail.join.labels_refused)} of them labels`],
  ];
  fill("tiles", tiles.map(([title, figure, note]) =>
    element("div", "", element("dt", "", title), element("dd", "figure", figure), element("dd", "dim", note))));
}

function showAccuracy(detail, across) {
  const lowest = Math.min(0.9, ...detail.accuracies.flatMap((point) => point.slice(1)));
  const chart = new Chart($("accuracy"), across, { ...PERCENT_AXIS, range: [10 * Math.floor(10 * lowest), 100] });
  for (const drift of detail.drifts.filter(({ direction }) => direction === "rose")) {
    chart.mark(drift.learned, "var(--bad)", `The error rose to ${percent(drift.error_after)}`);
  }
  const series = PREDICTORS.map((predictor, at) => (
    { ...predictor, points: detail.accuracies.map((point) => [point[0], 100 * point[at + 1]]) }));
  series.toReversed().forEach((each) => chart.line(each));
  const keys = [...PREDICTORS, { name: "error rose", color: "var(--bad)" }];
  fill("accuracy-key", keys.map(({ name, color }) => element("span", "", patch("swatch", color), name)));
}

function showQuality({ window, total, rare }) {
  const ofClass = (title, key, name) => (
    [`${title} of ${name}`, ...[window, total].map((span) => percent(new Map(Object.entries(span?.[key] ?? {})).get(name)))]);
  const rows = [
    ...(rare == null ? [] : [ofClass("Precision", "precision_by_class", rare), ofClass("Recall", "recall_by_class", rare)]),
    ...MEASURES.filter(([, key]) => total[key] != null).map(([title, key, form]) => [title, form(window?.[key]), form(total[key])]),
    ...Object.keys(total.recall_by_class).filter((name) => name !== rare).map((name) => ofClass("Recall", "recall_by_class", name)),
  ];
  table("quality", ["", "Latest 1,000", "In all"], rows, "No label has been learned.");
}

// Where the members are of several kinds, colours stand for kinds; else for members.
function showVote(detail, across) {
  const kinds = Object.keys(detail.kinds);
  const latest = detail.votes.at(-1)?.members ?? [];
  const mixed = new Set(latest.map(([, kind]) => kind)).size > 1;
  const members = new Map();
  detail.votes.forEach((vote, at) => {
    for (const [id, kind, share] of vote.members) {
      const color = palette(mixed ? kinds.indexOf(kind) : id);
      if (!members.has(id)) members.set(id, { id, name: mixed ? kind : `${kind} ${id}`, color, points: [] });
      members.get(id).points.push([at, 100 * share]);
    }
  });
  const bands = [...members.values()].sort((a, b) => a.id - b.id);
  new Chart($("weights"), across, PERCENT_AXIS).stack(detail.votes.map(({ learned }) => learned), bands);

  const shares = mixed
    ? kinds.map((name, at) => ({ name, color: palette(at), share: detail.kinds[name] }))
    : latest.map(([id, , share]) => ({ ...members.get(id), share }));
  shares.sort((a, b) => b.share - a.share);
  const rows = shares.map(({ name, color, share }) => [
    element("span", "", patch("swatch", color), name),
    patch("bar", color, `${(100 * share) / (shares[0].share || 1)}%`),
    percent(share),
  ]);
  table("kinds", null, rows, "No weights have been reported.");
}

function showLag({ lags }, now) {
  const minutes = lags.length && now - lags[0][0] > 200;
  const unit = minutes ? 60 : 1;
  const points = lags.map(([time, lag]) => [Math.min(0, time - now) / unit, lag]);
  const across = { range: [Math.min(-30 / unit, points[0]?.[0] ?? 0), 0], label: (at) => (at ? `${at} ${minutes ? "min" : "s"}` : "now") };
  const up = { range: [0, 1.1 * Math.max(10, ...lags.map(([, lag]) => lag))], label: short };
  new Chart($("lag"), across, up).line({ name: "lag", color: "var(--model)", points });
}

function showEvents({ drifts, join, letters }) {
  table("drifts", ["Time", "At label", "Error"], drifts.toReversed().map((drift) => [
    clock(drift.time),
    count(drift.learned),
    element("span", drift.direction === "rose" ? "bad" : "good", `${percent(drift.error_before)} → ${percent(drift.error_after)}`),
  ]), "The error has not shifted.");
  const outcomes = [
    ["Joined", join.labels_joined, join.labels_joined],
    ["Waiting", join.rows_pending, join.labels_waiting],
    ["Given the default label", join.rows_defaulted],
    ["Closed while the label feed was silent", join.rows_in_silence],
    ["Corrected by a later label", undefined, join.labels_corrected],
    ["Expired, or came late", join.rows_expired, join.labels_late],
    ["Dead letters", join.rows_refused, join.labels_refused],
    ["Repeated", join.rows_repeated, join.labels_repeated],
    ["Outside the sample", join.rows_skipped, join.labels_skipped],
    ["Without a key", join.rows_keyless],
  ].filter(([, rows, labels], at) => at < 2 || rows || labels);
  table("join", ["", "Rows", "Labels"], [["Read", join.rows, join.labels], ...outcomes].map(
    ([title, rows, labels]) => [title, count(rows), count(labels)]));
  table("letters", ["Time", "Origin", "Cause"], letters.toReversed().map((letter) => (
    [clock(letter.time), `${letter.topic} [${letter.partition}] at ${letter.offset}`, letter.cause]
  )), "None since this worker took the model.");
}

function showPartitions({ partitions, standbys, detail, now }) {
  const headings = ["Model", "State", "Accuracy", "Lag", "Learned", "Pending", "Drifts", "Dead letters", "Snapshot"];
  table("partitions", headings, partitions.map((line) => {
    const link = Object.assign(element("a", "", `Model ${line.partition}`), { href: `#${line.partition}` });
    if (line.partition === detail?.partition) link.ariaCurrent = "true";
    const counts = [line.lag, line.learned, line.pending, line.drifts, line.dead_letters].map(count);
    const age = line.snapshot_time ? `${count(Math.max(0, Math.round(now - line.snapshot_time)))} s ago` : NONE;
    return [link, element("span", STATES[line.state], line.state), percent(line.accuracy), ...counts, age];
  }), standbys.length
    ? standbys.map(({ model, warm }) => `It stands by for model ${model}, and is ${warm ? "warm" : "loading it"}.`).join(" ")
    : "It has none.");
}

function show(state) {
  const { detail, stalls, waits } = state;
  document.title = `goowe: ${state.name}`;
  $("name").textContent = state.name === "goowe" ? "" : state.name;
  $("subject").textContent = detail ? `${detail.learner}, model ${detail.partition}` : "";
  const [text, mood] = stalls.length ? ["Stalled", "bad"] : waits.length ? ["Waiting", "wait"] : ["Running", "good"];
  const advice = [...waits, ...(detail?.hints ?? [])];
  showHealth(text, mood, [...stalls.map((stall) => ["bad", stall]), ...advice.map((notice) => ["wait", notice])]);
  showPartitions(state);
  $("detail").hidden = !detail;
  if (!detail) return;
  const across = { range: detail.span, label: short };
  showTiles(state, detail, state.partitions.find(({ partition }) => partition === detail.partition));
  showAccuracy(detail, across);
  showQuality(detail);
  showVote(detail, across);
  showLag(detail, state.now);
  showEvents(detail);
}

async function refresh() {
  const query = new URLSearchParams({ partition: location.hash.slice(1) });
  if ($("recent").checked) query.set("recent", "");
  const state = await fetch(`state?${query}`, { signal: AbortSignal.timeout(5000) }).then((answer) => answer.json()).catch(() => null);
  document.body.classList.toggle("stale", !state);
  if (state) show(state);
  else showHealth("No answer", "bad", [["bad", "The worker does not answer. This is the last that it said."]]);
}

addEventListener("hashchange", refresh);
$("recent").addEventListener("change", refresh);
for (;;) {
  if (!document.hidden) await refresh().catch(reportError);
  await new Promise((resolve) => setTimeout(resolve, 1000));
}
