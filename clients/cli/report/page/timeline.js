// The list of rows, with its search and filters. Only the rows in sight are in the document.

const ROW_PIXELS = 30; // As in page.css.
const SPARE_ROWS = 10;
const MAX_TITLE = 300;
const DAY_MS = 86400000;

const severalDays = new Set(allRows.map((row) => Math.floor(row.time_ms / DAY_MS))).size > 1;

const isTurn = (row) => row.kind === "step" && row.what === "turn";

const FILTERS = {
  All: () => true,
  Steps: (row) => row.kind === "step",
  ...(allRows.some(isTurn) && { Turns: isTurn }),
  Failed: (row) => row.tone === "bad",
  "Changed files": (row) => row.details.files.length > 0,
  Gaps: (row) => Boolean(row.details.gap),
  Network: (row) => row.kind === "network",
  Refused: (row) => row.tone === "refused",
  Decisions: (row) => row.kind === "approval" || row.kind === "policy",
};

let filter = "All";
let shown = [];
let selected = null;

// All of a row's text, as the page shows it.
function searchText(row) {
  const { facts, blocks, files, gap, notes } = row.details;
  const textOf = (block) => {
    const text = block.pieces.map((piece) => piece.text).join("");
    return isOutput(block)
      ? asLines(text)
          .split(COLOUR)
          .filter((_, i) => i % 2 === 0)
          .join("")
      : text;
  };
  const parts = [
    [refOf(row), row.what, row.title, row.result, gap],
    [...row.facts, ...facts].map(([, value]) => value),
    blocks.map(textOf),
    files.flatMap((file) => [file.path, file.remarks, file.hunks]),
    notes,
  ];
  return spelled(parts.flat().join("\n"));
}

function titleOf(row) {
  const command = commandOf(row);
  if (!command) return row.title;
  return (
    command.slice(0, MAX_TITLE).replaceAll("\n", "\\n") + (command.length > MAX_TITLE ? "..." : "")
  );
}

function rowNode(row, index) {
  const { files, more_files, gap, notes } = row.details;
  const isStep = row.kind === "step";
  const step = row.steps.length === 1 && String(row.steps[0]);
  const element = make(
    "div",
    `row ${row.kind} ${row.tone}`,
    make("span", "time", dateAndTime(row.time_ms).slice(severalDays ? 5 : 11)),
    make(
      "span",
      "ref",
      report.sessions.length > 1 && [guestText("span", "name", row.session.name), step && "@"],
      make(isStep ? "b" : "span", "", step),
    ),
    make("span", "what", row.what),
    guestText("span", "text", titleOf(row)),
    gap ? badge(gap, "warn gap") : notes.length > 0 && badge("note", "warn"),
    files.length > 0 &&
      badge(more_files ? `${files.length}+ files` : count(files.length, "file"), "files"),
    row.refusals > 0 && badge(`${number(row.refusals)} refused`, "refused"),
    badge(row.result, row.tone === "good" && isStep ? "quiet" : row.tone),
  );
  element.id = `row-${index}`;
  element.setAttribute("role", "option");
  element.setAttribute("aria-selected", row === selected);
  element.setAttribute("aria-posinset", index + 1);
  element.setAttribute("aria-setsize", shown.length);
  element.style.top = `${index * ROW_PIXELS}px`;
  element.addEventListener("click", () => select(row));
  return element;
}

function drawRows() {
  const list = $("list");
  const first = Math.max(Math.floor(list.scrollTop / ROW_PIXELS) - SPARE_ROWS, 0);
  const rows = shown.slice(
    first,
    first + Math.ceil(list.clientHeight / ROW_PIXELS) + 2 * SPARE_ROWS,
  );
  $("rows").replaceChildren(...rows.map((row, i) => rowNode(row, first + i)));
}

const anchorOf = (row) => `#${row.session.id}/${row.entry}`;

function select(row) {
  selected = row;
  const list = $("list");
  const index = shown.indexOf(row);
  const top = Math.max(index, 0) * ROW_PIXELS;
  list.scrollTop = Math.min(Math.max(list.scrollTop, top + ROW_PIXELS - list.clientHeight), top);
  list.setAttribute("aria-activedescendant", `row-${index}`);
  drawRows();
  showDetail(row);
}

function refresh() {
  const query = $("search").value.trim();
  sought = query ? new RegExp(`(${query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "i") : null;
  const session = report.sessions[$("session").selectedIndex - 1];
  const matches = (row) => {
    row.searchText ??= searchText(row);
    return sought.test(row.searchText);
  };
  shown = allRows.filter(
    (row) =>
      (!session || row.session === session) && FILTERS[filter](row) && (!sought || matches(row)),
  );
  for (const each of $("filters").children) {
    each.setAttribute("aria-pressed", each.textContent === filter);
  }
  $("count").textContent = `${number(shown.length)} of ${number(allRows.length)}`;
  $("rows").style.height = `${shown.length * ROW_PIXELS}px`;
  select(shown.includes(selected) ? selected : shown[0]);
}

// Goes to the timeline, and shows only the rows of one filter and perhaps of one session.
function narrowTo(name, session = null, query = "") {
  filter = name;
  $("session").selectedIndex = report.sessions.indexOf(session) + 1;
  $("search").value = query;
  refresh();
  $("timeline").scrollIntoView();
  $("list").focus({ preventScroll: true });
}

// Goes to a row, among all the others.
function reveal(row) {
  selected = row;
  narrowTo("All");
  $("list").scrollTop = shown.indexOf(row) * ROW_PIXELS - $("list").clientHeight / 2;
  drawRows();
  remember();
}

// So that the page's address leads to the selected row.
function remember() {
  if (selected) history.replaceState(null, "", anchorOf(selected));
}

function followAnchor() {
  const row = location.hash && allRows.find((each) => anchorOf(each) === location.hash);
  if (row) reveal(row);
}

function moveByKey(event) {
  const page = Math.floor($("list").clientHeight / ROW_PIXELS);
  const moves = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page };
  const move = { ...moves, End: Infinity, Home: -Infinity }[event.key];
  if (!move || !shown.length) return;
  event.preventDefault();
  select(shown[Math.min(Math.max(shown.indexOf(selected) + move, 0), shown.length - 1)]);
}

function startTimeline() {
  const choose = (name) => () => {
    filter = name;
    refresh();
  };
  $("filters").append(...Object.keys(FILTERS).map((name) => button("", choose(name), name)));
  const names = report.sessions.map((session) => spelled(session.name));
  $("session").append(...["All sessions", ...names].map((name) => make("option", "", name)));
  $("session").hidden = names.length === 1;
  $("timeline").classList.toggle("several", names.length > 1);
  $("session").addEventListener("change", refresh);
  $("search").addEventListener("input", refresh);
  $("list").addEventListener("scroll", drawRows);
  $("list").addEventListener("keydown", moveByKey);
  $("list").addEventListener("keyup", remember);
  $("list").addEventListener("click", remember);
  addEventListener("resize", drawRows);
  addEventListener("hashchange", followAnchor);
  refresh();
  followAnchor();
}
