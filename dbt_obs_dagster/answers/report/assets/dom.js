// Building the page. Text only ever becomes a text node, so nothing in the data is read as markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (value == null || value === false) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  for (const child of children.flat(Infinity)) {
    if (child != null && child !== false && child !== "") element.append(child);
  }
  return element;
}

const h = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const s = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const replace = (element, ...children) => {
  element.replaceChildren();
  return fill(element, null, children);
};

const muted = (...text) => h("span", { class: "muted" }, text);
const note = (...text) => h("p", { class: "note" }, text);
const code = (text) => h("code", null, text);
const tag = (text) => h("span", { class: "tag" }, text);
const block = (text, kind) => text && h("pre", { class: kind, tabindex: 0 }, text);
const empty = (title, ...next) =>
  h("div", { class: "empty" }, h("strong", null, title), next.length > 0 && h("p", null, next));

function card(title, ...content) {
  return h("section", { class: "card" }, title && h("h2", null, title), content);
}

/** Text from the commands, in which backticks mark code. */
const withCode = (text) => text.split("`").map((piece, place) => (place % 2 ? code(piece) : piece));

function heading(title, ...below) {
  return h("div", { class: "heading" }, h("h1", null, title), below);
}

/** Each item is a label, a value and perhaps a remark. One with no value is left out. */
function facts(kind, items) {
  const shown = items.filter((item) => item && item[1] != null);
  return h("dl", { class: kind }, shown.map(([label, value, remark]) =>
    h("div", null, h("dt", null, label), h("dd", null, value, remark && h("small", null, remark)))));
}

function groupBy(items, key) {
  const groups = new Map();
  for (const item of items) {
    const name = key(item);
    if (groups.has(name)) groups.get(name).push(item);
    else groups.set(name, [item]);
  }
  return groups;
}

const greatest = (numbers) => numbers.reduce((a, b) => Math.max(a, b), -Infinity);
const least = (numbers) => numbers.reduce((a, b) => Math.min(a, b), Infinity);
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
