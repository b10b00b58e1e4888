// DOM helpers and formatters that every view uses. Text is only ever inserted as a text node.

const $ = (selector) => document.querySelector(selector);
const formatCount = (count, noun) => `${count.toLocaleString("en")} ${count === 1 ? noun : `${noun.replace(/y$/, "ie")}s`}`;
const formatPercent = (fraction) => `${(100 * fraction).toFixed(fraction >= 0.1 ? 0 : fraction >= 0.01 ? 1 : 2)}%`;
const capitalize = (text) => text[0].toUpperCase() + text.slice(1);

// `children` may be nested arrays. Falsy ones are omitted.
function setChildren(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return node;
}

// An attribute whose value is a function becomes an event listener.
function initializeNode(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== undefined) node.setAttribute(name, value);
  }
  return setChildren(node, children);
}

// Element factories are named for the element, as in hyperscript.
const element = (tag, attributes, ...children) => initializeNode(document.createElement(tag), attributes, children);
const span = (className, ...children) => element("span", { class: className }, children);
const section = (title, ...children) => element("section", {}, element("h3", {}, title), children);
const link = (route, ...children) => element("a", { href: `#${new URLSearchParams(route)}` }, children);

function button(text, shortcut, click, attributes = {}) {
  return element("button", { click, "data-action": shortcut || text, ...attributes }, text, shortcut && element("kbd", {}, shortcut));
}

function renderTriple(names) {
  return span("triple", names.map((name, column) => name && [element("bdi", { class: COLUMNS[column] }, name), " "]));
}

// `entry.origin` describes where a verdict comes from, unless it is this browser's own.
function renderBadge(entry) {
  return entry && span(`badge ${entry.verdict}${entry.origin ? " inherited" : ""}`, entry.verdict, entry.origin && `, ${entry.origin}`);
}

function formatCorrection({ correction, correctionNames, ids }) {
  const changes = (correction ?? []).map((id, column) => id !== ids[column] && `${COLUMNS[column]}: ${correctionNames?.[column] ?? id}`);
  return changes.filter(Boolean).join(", ");
}

function renderConfidence({ confidence, flagged }) {
  return span(flagged ? "confidence flagged" : "confidence", confidence.toFixed(data.rated ? 2 : 3));
}
