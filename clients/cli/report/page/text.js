// The report's data, and the only ways in which it gets into the document: as text nodes.
"use strict";

const $ = (id) => document.getElementById(id);

// A Report, as report.h describes it.
const report = JSON.parse($("data").textContent);
const allRows = report.sessions.flatMap((session) =>
  session.rows.map((row) => Object.assign(row, { session })),
);

// Children that are strings become text nodes. Those that are false or empty are left out.
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

function button(className, onClick, ...children) {
  const element = make("button", className, ...children);
  element.addEventListener("click", onClick);
  return element;
}

// What would be invisible or would act on other text, and the escapes that snapctl has made already.
const HIDDEN =
  /((?:\\x[0-9a-f]{2}|(?![\t\n])[\p{C}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}])+)/u;

function escapeOf(character) {
  const code = character.codePointAt(0);
  if (code >= 0x20 && code < 0x7f) return character;
  if (character === "\r") return "\\r";
  const hex = code.toString(16);
  if (code < 0x80) return `\\x${hex.padStart(2, "0")}`;
  return code > 0xffff ? `\\u{${hex}}` : `\\u${hex.padStart(4, "0")}`;
}

// Text as the page shows it.
const spelled = (text) =>
  text
    .split(HIDDEN)
    .map((part, i) => (i % 2 ? Array.from(part, escapeOf).join("") : part))
    .join("");

// What is being searched for, as a pattern with one group, or null.
let sought = null;

const marked = (text) =>
  sought ? text.split(sought).map((part, i) => (i % 2 ? make("mark", "", part) : part)) : [text];

// Someone else's text, as nodes.
function visible(text) {
  return text
    .split(HIDDEN)
    .flatMap((part, i) => (i % 2 ? make("span", "escape", marked(spelled(part))) : marked(part)));
}

const guestText = (tag, className, text) => make(tag, `guest ${className}`, visible(text));

function factNodes(facts) {
  return facts.flatMap(([name, value]) => [make("dt", "", name), guestText("dd", "", value)]);
}

const note = (text) => make("p", "note", visible(text));
const badge = (text, tone) => text && make("span", `badge ${tone}`, text);
const number = (value) => value.toLocaleString("en");
const count = (value, one, many = `${one}s`) => `${number(value)} ${value === 1 ? one : many}`;
const sum = (items, measure) => items.reduce((total, item) => total + measure(item), 0);
const dateAndTime = (ms) => new Date(ms).toISOString().slice(0, 19).replace("T", " ");

function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${units[power]}`;
}

// "work@3" for a step, and for a connection during one.
const refOf = (row) => row.session.name + (row.steps.length === 1 ? `@${row.steps[0]}` : "");
