// The pane that shows one row in full.

// Only the six hues are kept, in shades that can be read, so no sequence can hide text.
const COLOUR = /\x1b\[([0-9;]{0,40})m/;
const HUES = ["red", "green", "yellow", "blue", "magenta", "cyan"];

function hueAfter(hue, parameters) {
  const codes = parameters.split(";").map(Number);
  for (let i = 0; i < codes.length; ++i) {
    const code = codes[i];
    if (code === 38 || code === 48) i += codes[i + 1] === 5 ? 2 : 4;
    if (code === 0 || code === 38 || code === 39) hue = "";
    else if ((code >= 30 && code <= 37) || (code >= 90 && code <= 97)) hue = HUES[(code % 10) - 1];
  }
  return hue;
}

// A carriage return before more text starts a line, so nothing is overwritten.
const asLines = (text) => text.replaceAll("\r\n", "\n").replaceAll("\r", "\r\n");

function outputNodes(text) {
  let hue = "";
  return asLines(text)
    .split(COLOUR)
    .flatMap((part, i) => {
      if (i % 2 === 0) return hue && part ? make("span", hue, visible(part)) : visible(part);
      hue = hueAfter(hue, part);
      return [];
    });
}

const isOutput = (block) => block.title === "Output";
const commandOf = (row) =>
  row.details.blocks.find((block) => block.title === "Command")?.pieces[0].text;

function blockNodes(block) {
  const pieces = block.pieces.map(({ kind, text }) => {
    if (kind === "cut") return make("div", "cut", visible(text));
    return make("div", `guest ${kind}`, isOutput(block) ? outputNodes(text) : visible(text));
  });
  const has = (kind) => block.pieces.some((piece) => piece.kind === kind);
  const legend = has("stderr") && make("span", "legend stderr", "standard error");
  return [
    make("h4", "", block.title, has("cut") && badge("part is left out", "warn"), legend),
    pieces.length ? make("div", "code", pieces) : make("p", "dim", "None."),
  ];
}

const LINE_CLASSES = { "+": "added", "-": "deleted", "@": "hunk", "\\": "hunk" };

// One element for each run of lines of a kind.
function hunkNodes(hunks) {
  const runs = [];
  for (const line of hunks.split(/(?<=\n)/)) {
    const kind = LINE_CLASSES[line[0]] ?? "";
    if (runs.at(-1)?.kind !== kind) runs.push({ kind, text: "" });
    runs.at(-1).text += line;
  }
  return runs.map(({ kind, text }) => guestText("div", kind, text));
}

const FILES_OPEN_AT_FIRST = 10;

function fileNode(file, index) {
  const heading = [
    make("span", `letter ${{ A: "good", M: "warn", D: "bad" }[file.letter]}`, file.letter),
    guestText("span", "path", file.path),
    file.remarks && make("span", "remarks", visible(file.remarks)),
  ];
  if (!file.hunks) return make("div", "file", make("div", "heading", heading));
  const element = make("details", "file", make("summary", "heading", heading));
  const fill = () => {
    if (element.children.length === 1) element.append(make("div", "code", hunkNodes(file.hunks)));
  };
  element.addEventListener("toggle", fill);
  element.open = index < FILES_OPEN_AT_FIRST || Boolean(sought?.test(spelled(file.hunks)));
  if (element.open) fill();
  return element;
}

function fileNodes({ compared, files, more_files, hidden_paths, gap }) {
  if (!compared && !gap) return [];
  const none = gap ? "Not known." : hidden_paths ? "None in the work tree." : "None.";
  return [
    make(
      "h4",
      "",
      "Changed files",
      badge(gap, "warn gap"),
      more_files && badge("some are left out", "warn"),
    ),
    ...(files.length ? files.map(fileNode) : [make("p", "dim", none)]),
    more_files && make("div", "cut", `More changed than these ${number(files.length)}`),
    hidden_paths > 0 && make("p", "dim", `${count(hidden_paths, "path")} hidden by --work.`),
  ];
}

const MAX_RELATED = 20;

// A step's connections, or a connection's steps. Refusals come first.
function relatedNodes(row) {
  const kind = { step: "network", network: "step" }[row.kind];
  const related = row.session.rows
    .filter((other) => other.kind === kind && other.steps.some((step) => row.steps.includes(step)))
    .sort((a, b) => (b.tone === "refused") - (a.tone === "refused"));
  if (!related.length) return [];
  const link = (other) =>
    button(
      `related ${other.tone}`,
      () => reveal(other),
      kind === "step" ? badge(`step ${other.steps[0]}`, "") : badge(other.result, other.tone),
      guestText("span", "", other.title),
    );
  const more = related.length - MAX_RELATED;
  return [
    make("h4", "", kind === "step" ? "During" : "Network"),
    ...related.slice(0, MAX_RELATED).map(link),
    more > 0 && make("div", "cut", `${number(more)} more in the timeline`),
  ];
}

function showDetail(row) {
  const pane = $("detail");
  pane.scrollTop = 0;
  if (!row) return pane.replaceChildren(make("p", "dim", "Nothing matches."));
  const { details } = row;
  const name = row.kind === "step" ? refOf(row) : row.session.name;
  const when = [dateAndTime(row.time_ms), row.took && `took ${row.took}`, `entry ${row.entry}`];
  const nodes = [
    make(
      "h3",
      "",
      guestText("span", "", name),
      make("span", "dim", row.what),
      badge(row.result, row.tone),
    ),
    make("p", "dim", when.filter(Boolean).join(" · ")),
    !commandOf(row) && row.title && guestText("p", "title", row.title),
    make("dl", "facts", factNodes([...row.facts, ...details.facts])),
    ...details.notes.map(note),
    ...relatedNodes(row),
    ...details.blocks.flatMap(blockNodes),
    ...fileNodes(details),
  ];
  pane.replaceChildren(...nodes.filter(Boolean));
  const found = pane.querySelector("mark");
  for (const box of found ? [found.closest(".code") ?? pane, pane] : []) {
    const below = found.getBoundingClientRect().top - box.getBoundingClientRect().top;
    if (below > box.clientHeight - 40) box.scrollTop += below - box.clientHeight / 2;
  }
}
