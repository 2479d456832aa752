// Line and stacked charts of shares in SVG, whose values show at the pointer or under the arrow keys.

import { count, element, fill, fullMoment, keyed, share, short } from "./dom.js";

const MARGIN = { left: 40, right: 14, top: 8, bottom: 22 };

function shape(tag, attributes, { color, text } = {}) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  if (color) node.style.color = color;
  if (text) node.textContent = text;
  return node;
}

// About `most` whole numbers, 1, 2 or 5 times a power of ten apart.
function ticks([low, high], most) {
  const rough = Math.max(1, (high - low) / most);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const found = [];
  for (let at = Math.ceil(low / step); at * step <= high; at++) found.push(at * step);
  return found;
}

function scale([low, high], from, to) {
  return (value) => (high > low ? from + ((value - low) / (high - low)) * (to - from) : to);
}

export class Chart {
  #svg = shape("svg", { "aria-hidden": "true" });
  #cursor = shape("line", { class: "cursor" });
  #tip = Object.assign(element("div", "tip"), { role: "status" });
  #data = { points: [] };
  #chosen = null; // An x, so that the tip stays on its point while new ones come.
  #x;
  #y;
  #valueAt;

  constructor(figure) {
    this.figure = figure;
    figure.append(this.#svg, this.#tip);
    for (const event of ["pointermove", "pointerdown"]) {
      figure.addEventListener(event, ({ clientX }) => this.#choose(this.#valueAt?.(clientX - figure.getBoundingClientRect().left)));
    }
    figure.addEventListener("pointerleave", ({ pointerType }) => pointerType === "touch" || this.#choose(null));
    figure.addEventListener("focus", () => this.#choose(this.#chosen ?? Infinity));
    figure.addEventListener("blur", () => this.#choose(null));
    figure.addEventListener("keydown", (event) => this.#press(event));
    new ResizeObserver(() => this.show(this.#data)).observe(figure);
  }

  // A point is {x, time, note, values}, with a share or null for each series. A series is {name, color, strong}.
  show(data) {
    this.#data = data;
    const { points, series, stacked, marks = [], ifEmpty } = data;
    const { width, height } = this.figure.getBoundingClientRect();
    if (!width) return;
    if (!points.length) {
      fill(this.#svg, [shape("text", { x: "50%", y: "50%", "text-anchor": "middle" }, { text: ifEmpty })]);
      this.#choose(null);
      return;
    }
    const across = [points.length > 1 ? points[0].x : 0, points.at(-1).x];
    const lowest = stacked ? 0 : Math.min(0.99, ...points.flatMap(({ values }) => values.filter((value) => value != null)));
    const step = lowest > 0.9 ? 1 : 10;
    const up = [step * Math.floor((100 * lowest) / step), 100];
    const [left, right, bottom] = [MARGIN.left, width - MARGIN.right, height - MARGIN.bottom];
    this.#x = scale(across, left, right);
    this.#y = scale(up, bottom, MARGIN.top);
    this.#valueAt = scale([left, right], ...across);
    this.#cursor.setAttribute("y1", MARGIN.top);
    this.#cursor.setAttribute("y2", bottom);
    this.#svg.replaceChildren(
      ...ticks(up, height / 45).flatMap((value) => [
        shape("line", { class: "grid", x1: left, x2: right, y1: this.#y(value), y2: this.#y(value) }),
        shape("text", { x: left - 6, y: this.#y(value) + 4, "text-anchor": "end" }, { text: `${value}%` }),
      ]),
      ...ticks(across, width / 80).map((value) => (
        shape("text", { x: this.#x(value), y: height - 4, "text-anchor": "middle" }, { text: short(value) }))),
      ...marks.filter((x) => x >= across[0] && x <= across[1]).map((x) => (
        shape("line", { class: "mark", x1: this.#x(x), x2: this.#x(x), y1: MARGIN.top, y2: bottom }))),
      ...(stacked ? this.#bands(points, series) : this.#lines(points, series)),
      this.#cursor,
    );
    this.#choose(this.#chosen);
  }

  #path(pairs) {
    return pairs.map(([x, y]) => `${this.#x(x).toFixed(1)},${this.#y(100 * y).toFixed(1)}`).join(" ");
  }

  #lines(points, series) {
    return series.map(({ color, strong }, at) => {
      const pairs = points.map(({ x, values }) => [x, values[at]]).filter(([, y]) => y != null);
      return [
        shape("polyline", { class: strong ? "series strong" : "series", points: this.#path(pairs) }, { color }),
        ...pairs.slice(-1).map(([x, y]) => shape("circle", { cx: this.#x(x), cy: this.#y(100 * y), r: 3 }, { color })),
      ];
    }).toReversed().flat();
  }

  #bands(points, series) {
    const floor = points.map(() => 0);
    return series.map(({ color }, place) => {
      const has = ({ values }) => values[place] != null;
      const lower = [], upper = [];
      const last = Math.min(points.length - 1, points.findLastIndex(has) + 1);
      for (let at = Math.max(0, points.findIndex(has) - 1); at <= last; at++) {
        lower.push([points[at].x, floor[at]]);
        floor[at] += points[at].values[place] ?? 0;
        upper.push([points[at].x, floor[at]]);
      }
      return shape("polygon", { points: this.#path([...upper, ...lower.reverse()]) }, { color });
    });
  }

  #nearest(x) {
    const { points } = this.#data;
    const within = Math.min(x, points.at(-1).x);
    return points.reduce((best, point, at) => (Math.abs(point.x - within) < Math.abs(points[best].x - within) ? at : best), 0);
  }

  #press(event) {
    const { points } = this.#data;
    if (event.key === "Escape") this.#choose(null);
    const move = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
    if (!move || !points.length) return;
    event.preventDefault();
    this.#choose(points[Math.max(0, Math.min(points.length - 1, this.#nearest(this.#chosen ?? Infinity) + move))].x);
  }

  #choose(x) {
    const { points, series, stacked } = this.#data;
    this.#chosen = points.length && this.#x ? x ?? null : null;
    this.figure.classList.toggle("pointed", this.#chosen != null);
    if (this.#chosen == null) {
      fill(this.#tip, []);
      return;
    }
    const point = points[this.#nearest(x)], place = this.#x(point.x);
    const rows = series.map((each, at) => ({ ...each, value: point.values[at] }));
    const shown = stacked ? rows.filter(({ value }) => value).sort((a, b) => b.value - a.value).slice(0, 6) : rows;
    fill(this.#tip, [
      element("strong", "", fullMoment(point.time)),
      element("div", "dim", `${point.note} ${count(point.x)}`),
      ...shown.map(({ name, color, value }) => element("div", "pair", keyed(name, color), element("span", "", share(value)))),
    ]);
    for (const name of ["x1", "x2"]) this.#cursor.setAttribute(name, place);
    const room = this.figure.clientWidth, size = this.#tip.offsetWidth;
    this.#tip.style.left = `${Math.max(0, Math.min(room - size, place > room / 2 ? place - size - 10 : place + 10))}px`;
  }
}
