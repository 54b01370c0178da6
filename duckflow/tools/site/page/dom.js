"use strict";
const site = JSON.parse(document.getElementById("data").textContent);
const nodes = new Map(site.nodes.map((node) => [node.key, { ...node, readers: [] }]));
for (const node of nodes.values()) node.inputs.forEach((key) => nodes.get(key).readers.push(node.key));

// Children are appended as nodes or as text, never as markup: names and data stay text.
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else element.setAttribute(name, value);
  }
  children.flat(Infinity).forEach((child) => (child || child === 0) && element.append(child));
  return element;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const address = (key) => "#node/" + encodeURIComponent(key);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const shortened = (text, length) => (text.length > length ? text.slice(0, length - 1) + "…" : text);
const quiet = (text) => html("span", { class: "quiet" }, text);

function table(names, rows) {
  const row = (tag, cells) => html("tr", {}, cells.map((cell) => html(tag, {}, cell)));
  return html("table", {}, row("th", names), rows.map((cells) => row("td", cells)));
}

function grid({ columns, rows }) {
  const cells = rows.map((row) => row.map((value) => value ?? quiet("NULL")));
  return html("div", { class: "grid" }, table(columns.map((column) => column.name), cells));
}
