// All that stands above the timeline, and the start of the page.

const MAX_TABLE_ROWS = 300;

const subject = report.sessions.find((session) => session.id === report.subject_id);
const stepsOf = (rows) => rows.filter(FILTERS.Steps);

// Counts each repeat of an attempt on the network, and those that have no row.
function refusalsOf(session) {
  const others = session.rows.filter((row) => row.tone === "refused" && row.kind !== "network");
  return sum(session.hosts, (host) => host.refused) + others.length;
}

function drawHeader() {
  document.title = `Audit report: ${spelled(subject.name)}`;
  $("name").append(guestText("span", "", subject.name), badge(subject.state, ""));
  const times = [subject.rows[0], subject.rows.at(-1)].map(
    (row) => row && dateAndTime(row.time_ms),
  );
  if (times[0]) $("period").textContent = `${times.join(" to ")} UTC`;
  $("about").append(...report.about.map((fact) => make("div", "", factNodes([fact]))));
  $("colophon").textContent =
    `Made on ${dateAndTime(report.time_ms)} from snapvmd ${spelled(report.daemon_version)}.`;
}

// Green only if the reader has brought both a key and a head.
function verdict() {
  const failed = report.sessions.filter((session) => session.verdict === "failed");
  if (failed.length) {
    const findings = failed.map((session) => `Checking ${session.name}: ${session.finding}.`);
    const warning = "The check stopped there. Do not rely on what this page shows of that record.";
    return ["bad", "Verification failed", ...findings, warning];
  }
  const whole = "Every entry is in its place and is as it was signed.";
  if (report.keys_trusted && report.head_matched) {
    return ["good", "The record is intact", `${whole} The key and the head are the ones expected.`];
  }
  const missing = [
    !report.keys_trusted && "no trusted key",
    !report.head_matched && "no expected head",
  ];
  return ["warn", `The record is consistent, with ${missing.filter(Boolean).join(" and ")}`, whole];
}

function drawVerification() {
  const [tone, heading, ...lines] = verdict();
  $("verification").className = tone;
  $("verdict").textContent = heading;
  $("verdict-text").append(...lines.map((line) => make("p", "", visible(line))));
  $("checked").append(...factNodes(report.checked));
  $("caveats").prepend(...report.caveats.map((caveat) => make("li", "", visible(caveat))));
}

function drawTotals() {
  const hosts = report.sessions.flatMap((session) => session.hosts);
  const totals = [
    ["Steps", stepsOf(allRows).length, "step"],
    ["Failed", allRows.filter(FILTERS.Failed).length, "failure"],
    [
      "Changed files",
      allRows.filter(FILTERS["Changed files"]).length,
      "change to the disk",
      "changes to the disk",
    ],
    ["Gaps", allRows.filter(FILTERS.Gaps).length, "gap in the evidence", "gaps in the evidence"],
    ["Network", sum(hosts, (host) => host.connections), "connection"],
    ["Refused", sum(report.sessions, refusalsOf), "refusal"],
    [
      "Decisions",
      allRows.filter((row) => row.result === "asked").length,
      "request for approval",
      "requests for approval",
    ],
  ];
  for (const [name, value, one, many = `${one}s`] of totals) {
    const tone = name === "Refused" && value > 0 ? "refused" : "";
    const label = [make("b", "", number(value)), " ", value === 1 ? one : many];
    $("totals").append(button(`card ${tone}`, () => narrowTo(name), label));
  }
}

function drawNotes() {
  const notes = report.sessions.flatMap((each) =>
    each.notes.map((text) => `${each.name}: ${text}`),
  );
  $("notes").append(...[...report.notes, ...notes].map(note));
}

// A heading that begins with "#" is of a column of numbers.
function drawTable(place, headings, items, lineOf, whenEmpty) {
  if (!items.length) return place.append(make("p", "dim empty", whenEmpty));
  const cellClass = (column) => (headings[column].startsWith("#") ? "number" : "");
  const head = headings.map((text, column) => make("th", cellClass(column), text.replace("#", "")));
  const lines = items.slice(0, MAX_TABLE_ROWS).map((item) => {
    const { tone, cells, go } = lineOf(item);
    const line = make(
      "tr",
      tone,
      cells.map((cell, column) => make("td", cellClass(column), cell)),
    );
    line.tabIndex = 0;
    line.addEventListener("click", go);
    line.addEventListener("keydown", (event) => event.key === "Enter" && go());
    return line;
  });
  place.append(
    make("table", "", make("thead", "", make("tr", "", head)), make("tbody", "", lines)),
  );
  const more = items.length - lines.length;
  if (more > 0) place.append(make("div", "cut", `${number(more)} more in the timeline`));
}

function drawHosts() {
  const hosts = report.sessions
    .flatMap((session) => session.hosts.map((host) => ({ ...host, session })))
    .sort((a, b) => (b.refused > 0) - (a.refused > 0));
  const lineOf = (host) => ({
    tone: host.refused > 0 ? "refused" : "",
    cells: [
      [
        guestText("b", "", host.name),
        report.sessions.length > 1 && make("span", "dim", " from ", visible(host.session.name)),
        make("div", "dim", visible(host.why)),
      ],
      [
        host.refused > 0 && badge(`${number(host.refused)} refused`, "refused"),
        host.failed > 0 && badge(`${number(host.failed)} failed`, "bad"),
        host.connections > 0 && badge(`${number(host.connections)} allowed`, ""),
        host.requests > 0 && badge(`${number(host.requests)} sent after inspection`, ""),
      ],
      size(host.sent_bytes),
      size(host.received_bytes),
    ],
    go() {
      const row = host.session.rows.find((each) => each.entry === host.entry);
      row ? reveal(row) : narrowTo("Network", host.session);
    },
  });
  const headings = ["Host", "Attempts", "#Sent", "#Received"];
  drawTable($("hosts"), headings, hosts, lineOf, "No attempt to reach the network is on record.");
}

function drawDecisions() {
  const fact = (row, name) => row.facts.find(([each]) => each === name)?.[1] ?? "";
  const lineOf = (row) => ({
    tone: row.tone,
    cells: [
      make("span", "time", dateAndTime(row.time_ms)),
      guestText("span", "", row.session.name),
      [make("span", "what", row.what), badge(row.result, row.tone)],
      [guestText("span", "", row.title), make("div", "dim", visible(fact(row, "Comment")))],
      guestText("span", "", fact(row, "By")),
    ],
    go: () => reveal(row),
  });
  const headings = ["Time", "Session", "What", "Subject", "By"];
  drawTable(
    $("decisions"),
    headings,
    allRows.filter(FILTERS.Decisions),
    lineOf,
    "None is on record.",
  );
}

function drawTree() {
  const lists = new Map(); // Of the forks of each session, by its id.
  const roots = make("ul", "");
  for (const session of report.sessions) {
    const refusals = refusalsOf(session);
    const origin = lists.has(session.parent_id) && `from step ${session.parent_step}`;
    const about = [origin, count(stepsOf(session.rows).length, "step"), session.state];
    const node = button(
      session === subject ? "subject" : "",
      () => narrowTo("All", session),
      guestText("b", "", session.name),
      make("span", "dim", about.filter(Boolean).join(" · ")),
      refusals > 0 && badge(`${number(refusals)} refused`, "refused"),
      session.verdict === "failed" && badge("failed verification", "refused"),
      session.verdict === "unchecked" && badge("not verified", "warn"),
    );
    node.title = `Id ${session.id}\nHead ${session.head || "unknown"}`;
    const forks = make("ul", "");
    (lists.get(session.parent_id) ?? roots).append(make("li", "", node, forks));
    lists.set(session.id, forks);
  }
  $("tree").append(roots);
}

drawHeader();
drawVerification();
drawTotals();
drawNotes();
drawHosts();
drawTree();
drawDecisions();
startTimeline();
