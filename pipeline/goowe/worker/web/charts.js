// Line and stacked charts in SVG. All text goes in as text nodes.

const MARGIN = { left: 44, right: 16, top: 8, bottom: 22 };

function draw(parent, tag, attributes, { color, text, title } = {}) {
  const node = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  if (color) node.style.color = color;
  if (text) node.textContent = text;
  if (title) draw(node, "title", {}, { text: title });
}

// About `count` whole numbers, 1, 2 or 5 times a power of ten apart.
function ticks([low, high], count) {
  const rough = Math.max(1, (high - low) / count);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const found = [];
  for (let at = Math.ceil(low / step); at * step <= high; at++) found.push(at * step);
  return found;
}

function scale([low, high], from, to) {
  return (value) => from + ((value - low) / (high - low || 1)) * (to - from);
}

// An axis is {range, label}. A series is {name, color, points: [[x, y]]}.
export class Chart {
  constructor(svg, x, y) {
    const { width, height } = svg.getBoundingClientRect();
    Object.assign(this, { svg, range: x.range, bottom: height - MARGIN.bottom });
    this.x = scale(x.range, MARGIN.left, width - MARGIN.right);
    this.y = scale(y.range, this.bottom, MARGIN.top);
    svg.replaceChildren();
    for (const value of ticks(y.range, height / 45)) {
      const at = this.y(value);
      draw(svg, "line", { class: "grid", x1: MARGIN.left, x2: width - MARGIN.right, y1: at, y2: at });
      draw(svg, "text", { x: MARGIN.left - 6, y: at + 4, "text-anchor": "end" }, { text: y.label(value) });
    }
    for (const value of ticks(x.range, width / 80)) {
      draw(svg, "text", { x: this.x(value), y: height - 4, "text-anchor": "middle" }, { text: x.label(value) });
    }
  }

  holds(x) {
    return x >= this.range[0] && x <= this.range[1];
  }

  path(points) {
    return points.filter(([x]) => this.holds(x)).map(([x, y]) => `${this.x(x).toFixed(1)},${this.y(y).toFixed(1)}`).join(" ");
  }

  line({ name, color, points, strong }) {
    const attributes = { class: strong ? "series strong" : "series", points: this.path(points) };
    draw(this.svg, "polyline", attributes, { color, title: name });
    const [x, y] = points.at(-1) ?? [];
    if (points.length) draw(this.svg, "circle", { class: "band", cx: this.x(x), cy: this.y(y), r: 2.5 }, { color });
  }

  // Here a series's points are [[index into xs, y]], and it is 0 elsewhere.
  stack(xs, series) {
    const floor = xs.map(() => 0);
    for (const { name, color, points } of series) {
      const heights = new Map(points);
      const lower = [], upper = [];
      for (let at = Math.max(0, points[0][0] - 1); at <= Math.min(xs.length - 1, points.at(-1)[0] + 1); at++) {
        lower.push([xs[at], floor[at]]);
        floor[at] += heights.get(at) ?? 0;
        upper.push([xs[at], floor[at]]);
      }
      draw(this.svg, "polygon", { class: "band", points: this.path([...upper, ...lower.reverse()]) }, { color, title: name });
    }
  }

  mark(x, color, title) {
    const attributes = { class: "mark", x1: this.x(x), x2: this.x(x), y1: MARGIN.top, y2: this.bottom };
    if (this.holds(x)) draw(this.svg, "line", attributes, { color, title });
  }
}
