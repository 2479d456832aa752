// Asks a worker how the pipeline stands, and draws that.

import { $, element, fill, fullMoment, plural } from "./dom.js";
import { showPanels } from "./panels.js";

const REST_MS = 1500;
const STALE_SECONDS = 30;

function showHealth(text, mood, notices) {
  Object.assign($("health"), { textContent: text, className: `pill ${mood}` });
  fill($("notices"), notices.map(([className, notice]) => element("li", className, notice)));
}

// What the pipeline has yet to get before it can learn.
function wants({ topics, pipeline }) {
  if (!pipeline) return ["Reading the pipeline from Kafka."];
  const { total, partitions } = pipeline.status;
  const { rows, labels, labels_joined: joined, rows_refused: refused } = total.join;
  const unowned = partitions.filter(({ owner }) => !owner).map(({ partition }) => `Model ${partition} has no worker.`);
  if (!rows) return [...unowned, `Waiting for rows on ${topics.features}${labels ? "" : `, and for labels on ${topics.labels}`}.`];
  if (refused === rows) return [...unowned, `No record of ${topics.features} could be read. The dead letters below say why.`];
  if (!labels) return [...unowned, `Rows are predicted. Waiting for their labels on ${topics.labels}.`];
  if (joined) return unowned;
  return [
    ...unowned,
    `No label on ${topics.labels} has met a row of ${topics.features}. Both need the same key: see --key-field and --label-key-field.`,
  ];
}

function showState(state) {
  const { name, stalls, error, pipeline, runs, standbys } = state;
  const status = pipeline?.status;
  const waits = [...state.waits, ...(error ? [error] : wants(state))];
  const alerts = status?.alerts.length;
  const [text, mood] = [
    [stalls.length, "Stalled", "bad"],
    [alerts, plural(alerts, "alert"), "bad"],
    [waits.length, "Waiting", "wait"],
    [status?.total.paused, "Learning is paused", "wait"],
    [true, "Running", "good"],
  ].find(([holds]) => holds).slice(1);
  const advice = [...waits, ...(status?.hints ?? [])];
  showHealth(text, mood, [...stalls.map((stall) => ["bad", stall]), ...advice.map((notice) => ["wait", notice])]);

  document.title = `goowe: ${name}`;
  $("name").textContent = name === "goowe" ? "" : name;
  const roles = [
    ...runs.map(({ model, state: how }) => `runs model ${model} (${how})`),
    ...standbys.map(({ model, warm }) => `stands by for model ${model} (${warm ? "warm" : "loading"})`),
  ];
  const read = pipeline ? `As committed to Kafka at ${fullMoment(pipeline.time)}. ` : "";
  $("footer").textContent = `${read}This worker ${roles.join(", ") || "has no model"}.`;
  $("pipeline").hidden = !pipeline;
  if (!pipeline) return;
  document.body.classList.toggle("stale", state.now - pipeline.time > STALE_SECONDS);
  const models = status.partitions;
  const scope = pipeline.model == null ? `all ${models.length} models` : `model ${pipeline.model} of ${models.length}`;
  const learner = models.find((each) => each.learner)?.learner;
  $("subject").textContent = [learner, models.length > 1 && scope].filter(Boolean).join(", ");
  showPanels(pipeline);
}

let asked = 0;

async function refresh() {
  const query = new URLSearchParams({ model: location.hash.slice(1) }), turn = ++asked;
  if ($("latest").checked) query.set("latest", "");
  const state = await fetch(`state?${query}`, { signal: AbortSignal.timeout(10_000) }).then((answer) => answer.json()).catch(() => null);
  if (turn !== asked) return;
  if (state) return showState(state);
  document.body.classList.add("stale");
  showHealth("No answer", "bad", [["bad", "The worker does not answer. This is the last that it said."]]);
}

addEventListener("hashchange", refresh);
$("latest").addEventListener("change", refresh);
for (;;) {
  if (!document.hidden) await refresh().catch(reportError);
  await new Promise((resolve) => setTimeout(resolve, REST_MS));
}
