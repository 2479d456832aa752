// Builds and updates the page. All text goes in as text nodes.

export const $ = (id) => document.getElementById(id);

const NONE = "–";
const dated = (parts) => new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short", ...parts });
const SHORT_TIME = dated({ hour: "2-digit", minute: "2-digit", second: "2-digit" });
const FULL_TIME = dated({ year: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", timeZoneName: "short" });

// As Python rounds, so that a figure reads as in `goowe status`: an exact half goes to the even digit.
const TO_EVEN = new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits: 2, roundingMode: "halfEven" });
const hundredths = (value) => (Number.isInteger(8 * value) ? TO_EVEN.format(value) : value.toFixed(2));

export const count = (value) => value?.toLocaleString("en") ?? NONE;
export const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 }).format;
export const percent = (value) => (value == null ? NONE : `${hundredths(100 * value)}%`);
export const share = (value) => (value == null ? NONE : `${(100 * value).toFixed(1)}%`);
export const decimal = (value) => value?.toFixed(3) ?? NONE;
export const moment = (seconds) => (seconds ? SHORT_TIME.format(1000 * seconds) : NONE);
export const fullMoment = (seconds) => FULL_TIME.format(1000 * seconds);
export const plural = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;

export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

export function patch(className, color, width = "") {
  const node = element("span", className);
  Object.assign(node.style, { color, width });
  return node;
}

export const keyed = (name, color) => element("span", "keyed", patch("swatch", color), element("bdi", "", name));

// Nodes are changed in place, so that focus, selection and scrolling stay where they are.
export function fill(parent, children) {
  const old = [...parent.childNodes];
  children.forEach((child, at) => {
    if (!old[at]) parent.append(child);
    else if (old[at].nodeName !== child.nodeName) old[at].replaceWith(child);
    else if (!old[at].isEqualNode(child)) update(old[at], child);
  });
  old.slice(children.length).forEach((node) => node.remove());
}

function update(node, model) {
  if (node.nodeType === Node.TEXT_NODE) {
    node.data = model.data;
    return;
  }
  for (const name of node.getAttributeNames()) if (!model.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of model.attributes) {
    if (name === "style") node.style.cssText = value;
    else node.setAttribute(name, value);
  }
  fill(node, [...model.childNodes]);
}

export function table(id, headings, rows, ifEmpty) {
  const head = headings ? [element("tr", "head", ...headings.map((text) => element("th", "", text)))] : [];
  const body = rows.map((cells) => element("tr", "", ...cells.map((cell) => element("td", "", cell))));
  fill($(id), rows.length ? [...head, ...body] : [element("tr", "empty", element("td", "", ifEmpty))]);
}

// Each item is {name, color, share}.
export function bars(id, items, ifEmpty) {
  const sorted = items.toSorted((a, b) => b.share - a.share);
  table(id, null, sorted.map((item) => [
    keyed(item.name, item.color),
    patch("bar", item.color, `${(100 * item.share) / (sorted[0].share || 1)}%`),
    share(item.share),
  ]), ifEmpty);
}
