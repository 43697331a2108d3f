// Text from the journal reaches the page only through `el`, as text nodes.

const { title, facts, entries, messages, calls } = JSON.parse(byId("data").textContent);

const BLOCKS = {
  tools: "tool schemas",
  base: "base prompt",
  dialogue: "dialogue",
  request: "request",
  closed: "closed states",
  open: "open state",
  workspace: "workspace",
  turns: "turns",
  working: "working prompt",
};
const MARKS = { collapse: "▼", eviction: "◆" };
const UNSEEN = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
const DIFF_LINES = [
  [/^(diff |--- |\+\+\+ )/, "file"],
  [/^@@/, "hunk"],
  [/^\+/, "added"],
  [/^-/, "removed"],
  [/^[!?] /, "to-read"],
  [/^✓ /, "noticed"],
];

const count = (number) => number.toLocaleString("en");
const percent = (share) => `${100 * share}%`;
const sizeOf = (call) => call.blocks.reduce((sum, block) => sum + block.size, 0);
const escaped = (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`;
const gist = (text) => el("span", "gist", text.slice(0, 300));
const badge = (word, variant = "") => word && el("span", `badge ${word} is-${variant}`, word);

function byId(id) {
  return document.getElementById(id);
}

function el(tag, classes, ...children) {
  const node = document.createElement(tag);
  node.className = classes;
  for (const child of children.flat().filter(Boolean)) {
    node.append(typeof child === "string" ? child.replace(UNSEEN, escaped) : child);
  }
  return node;
}

function styled(node, styles) {
  for (const [name, value] of Object.entries(styles)) node.style.setProperty(name, value);
  return node;
}

// The body is built when it is first opened, so that a long session stays quick.
function folded(head, body, open = false) {
  const node = el("details", "", el("summary", "", head));
  const fill = () => node.children.length > 1 || node.append(el("div", "", body()));
  node.addEventListener("toggle", fill);
  node.open = open;
  if (open) fill();
  return node;
}

// The timeline

function diffView(diff) {
  const kind = (line) => DIFF_LINES.find(([start]) => start.test(line))?.[1] ?? "";
  const lines = diff.replace(/\n$/, "").split("\n");
  return el("pre", "diff", lines.map((line) => el("span", kind(line), `${line}\n`)));
}

function tableView({ head, rows, notes, reason }) {
  const cell = (name, { cells, colour }) => el("td", "", name === "Verdict" ? badge(cells[name], colour) : cells[name]);
  const body = rows.map((row) => el("tr", row.chosen ? "winner" : "", head.map((name) => cell(name, row))));
  const table = el("table", "", el("tr", "", head.map((name) => el("th", "", name))), body);
  return [el("div", "attempts", table), ...notes.map((note) => el("small", "", note)), el("p", "prose", reason)];
}

function entryView({ kind, seq, label, subject, status, variant, text, diff, receipt, call, table }) {
  const name = call ? el("button", "", label) : el("b", "", label);
  if (call) name.onclick = () => showTape(call);
  const line = gist(subject);
  const head = [name, line, badge(status, variant), el("small", "seq", `#${seq}`)];
  const node = el("div", `entry ${kind}`);
  if (kind === "action") {
    const cut = () => subject.length > 50 || subject.includes("\n") || line.scrollWidth > line.clientWidth;
    const body = () => [cut() && el("pre", "", subject), text && el("pre", "", text)];
    node.append(folded(head, body));
    if (diff) node.append(diffView(diff));
    return node;
  }
  node.append(el("div", "", head), el("p", "prose", text));
  if (table) node.append(...tableView(table));
  if (receipt.length) {
    const rows = receipt.flatMap(([term, value]) => [el("dt", "", term), el("dd", "", value)]);
    node.append(el("dl", "", rows));
  }
  if (diff) node.append(folded("All the changes of this unit", () => diffView(diff), /^! /m.test(diff)));
  if (call) node.id = `entry-${call}`;
  return node;
}

// The chart

function drawChart() {
  const sizes = calls.map(sizeOf);
  const top = sizes.reduce((a, b) => Math.max(a, b), 1);
  const svg = document.querySelector("svg");
  svg.setAttribute("viewBox", `0 0 ${calls.length} ${top}`);
  const gap = calls.length > 150 ? 0 : 0.06;
  const outlines = {};
  calls.forEach((call, x) => {
    let y = top;
    for (const { kind, size } of call.blocks) {
      outlines[kind] ??= "";
      outlines[kind] += `M${x + gap} ${y}v${-size}h${1 - 2 * gap}v${size}z`;
      y -= size;
    }
    if (!call.cut) return;
    const place = { left: percent((x + 0.5) / calls.length), bottom: percent(sizes[x] / top) };
    byId("marks").append(styled(el("span", "", MARKS[call.cut]), place));
  });
  for (const kind of Object.keys(BLOCKS).filter((kind) => outlines[kind])) {
    const path = document.createElementNS(svg.namespaceURI, "path");
    path.setAttribute("d", outlines[kind]);
    svg.append(styled(path, { fill: `var(--${kind})` }));
    const key = el("small", "key", BLOCKS[kind]);
    byId("legend").append(styled(key, { "--colour": `var(--${kind})` }));
  }
  for (const [cut, mark] of Object.entries(MARKS)) {
    if (calls.some((call) => call.cut === cut)) byId("legend").append(el("small", "", `${mark} ${cut}`));
  }
  drawScale(top);
  drawRoute();
}

function drawScale(top) {
  const power = 10 ** Math.floor(Math.log10(top / 4));
  const step = power * [1, 2, 5, 10].find((times) => power * times >= top / 4);
  for (let size = 0; size <= top; size += step) {
    const label = el("span", "", size.toLocaleString("en", { notation: "compact" }));
    byId("scale").append(styled(el("small", "", label), { bottom: percent(size / top) }));
  }
}

function drawRoute() {
  let first = 0;
  calls.forEach(({ unit, state }, x) => {
    if (calls[x + 1]?.unit === unit && calls[x + 1].state === state) return;
    const span = el("small", "", state.startsWith("(") ? "→" : state);
    span.title = state;
    const width = percent((x + 1 - first) / calls.length);
    byId("route").append(styled(span, { left: percent(first / calls.length), width }));
    first = x + 1;
  });
}

// The tape

// A block is stored as what it keeps of the last block of its kind, and what it adds.
function tapeAt(number) {
  const latest = {};
  for (const { kind, kept, added } of calls.slice(0, number).flatMap((call) => call.blocks)) {
    (latest[kind] ??= []).length = kept;
    for (const id of added) latest[kind].push(id);
  }
  return (calls[number - 1]?.blocks ?? []).map((block) => ({ ...block, ids: latest[block.kind] }));
}

function messageView(id, fresh) {
  const [role, text] = messages[id];
  const head = [el("b", "", role), gist(text), badge(fresh && "new")];
  return folded(head, () => el("pre", "", text), fresh && role !== "schema");
}

let chosen = 0;

function choose(number) {
  if (!calls[number - 1]) return;
  chosen = number;
  const call = calls[number - 1];
  const [tape, before] = [tapeAt(number), tapeAt(number - 1)];
  const [now, then] = [tape, before].map((blocks) => new Set(blocks.flatMap((block) => block.ids)));
  const gone = [...then].filter((id) => !now.has(id));
  const fresh = (id) => number > 1 && !then.has(id);
  const sections = tape.map(({ kind, size, ids }) => {
    const heading = el("h3", "", BLOCKS[kind], el("small", "", count(size)));
    const rows = () => ids.map((id) => messageView(id, fresh(id)));
    const section = el("section", "", kind === "tools" ? folded(heading, rows) : [heading, ...rows()]);
    return styled(section, { "--colour": `var(--${kind})` });
  });
  if (gone.length) {
    const head = el("h3", "", `${count(gone.length)} gone since call ${number - 1}`);
    sections.unshift(el("section", "gone", folded(head, () => gone.map((id) => messageView(id)))));
  }
  byId("tape").replaceChildren(...sections);
  const news = byId("tape").querySelector("[open]");
  byId("tape").scrollTop = news ? news.offsetTop - byId("tape").clientHeight / 2 : 0;

  let change = `${count(sizeOf(call))} characters`;
  if (number > 1) {
    const growth = (sizeOf(call) - sizeOf(calls[number - 2])).toLocaleString("en", { signDisplay: "always" });
    change += `, ${growth} since call ${number - 1}${call.cut && ` (${call.cut})`}`;
    change += `. Messages: ${[...now].filter(fresh).length} new, ${gone.length} gone.`;
  }
  byId("change").textContent = change;
  byId("call").textContent = `Tape at call ${number} of ${calls.length} · ${call.state}`;
  byId("previous").disabled = number === 1;
  byId("next").disabled = number === calls.length;
  styled(byId("cursor"), { left: percent((number - 1) / calls.length), width: percent(1 / calls.length) });
  document.querySelector(".chosen")?.classList.remove("chosen");
  byId(`entry-${number}`).classList.add("chosen");
}

// On a narrow screen the tape is below the timeline, and out of view.
function showTape(number) {
  choose(number);
  document.querySelector("aside").scrollIntoView({ block: "nearest" });
}

// Only the timeline scrolls, so that on a narrow screen the tape's buttons stay in view.
function goTo(number) {
  choose(number);
  byId("timeline").scrollTop = byId(`entry-${chosen}`).offsetTop - byId("timeline").clientHeight / 2;
}

// The page

document.title = `${title} · Skein`;
byId("title").append(el("span", "", title));
for (const [term, value] of facts) byId("facts").append(el("span", "", el("small", "", term), value));
for (const entry of entries) byId("timeline").append(entryView(entry));

if (calls.length) {
  drawChart();
  byId("chart").onclick = ({ clientX, currentTarget }) => {
    const { left, width } = currentTarget.getBoundingClientRect();
    goTo(1 + Math.floor(((clientX - left) / width) * calls.length));
  };
  byId("previous").onclick = () => goTo(chosen - 1);
  byId("next").onclick = () => goTo(chosen + 1);
  onkeydown = ({ key, altKey, metaKey, shiftKey }) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (step && !(altKey || metaKey || shiftKey)) goTo(chosen + step);
  };
  onhashchange = () => goTo(Number(location.hash.replace("#call-", "")));
  choose(1);
  if (location.hash) onhashchange();
} else {
  for (const part of document.querySelectorAll("figure, aside")) part.style.display = "none";
}
