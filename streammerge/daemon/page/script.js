// Asks for the status once a second and draws it. Whatever comes from the job is set as text.
"use strict";

const HISTORY = 60;
const MOST_CARDS = 100;
const MOST_NOTICES = 3;
const byId = (id) => document.getElementById(id);
const whole = new Intl.NumberFormat("en").format;
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const cards = { inputs: new Map(), outputs: new Map() };
let timer;

function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${+(bytes / 1024 ** power).toFixed(1)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

function duration(time) {
  const seconds = Math.floor(time), minutes = Math.floor(time / 60), hours = Math.floor(time / 3600);
  if (minutes < 1) return `${seconds} s`;
  if (hours < 1) return `${minutes} min ${seconds % 60} s`;
  return hours < 24 ? `${hours} h ${minutes % 60} min` : `${Math.floor(hours / 24)} d ${hours % 24} h`;
}

// A healthy job waits for its inputs all the time, a few milliseconds at once.
const awaited = (input) => input.waiting_seconds >= 1;

function describeInput(input) {
  const totals = [`${whole(input.read)} read`];
  if (input.rejected) totals.push(`${whole(input.rejected)} rejected`);
  if (input.skipped) totals.push(`${whole(input.skipped)} skipped`);
  if (input.journal_bytes !== null) totals.push(`journal ${size(input.journal_bytes)}`);
  const waiting = awaited(input) ? `waited for ${duration(input.waiting_seconds)}` : "";
  const badge = waiting || (input.ended ? "ended" : "");
  return { ...input, count: input.read, totals, badge, tone: waiting && "wait" };
}

function describeOutput(output) {
  const [badge, tone] = output.blocked === null ? ["", ""] : ["blocked", "bad"];
  return { ...output, count: output.written, totals: [`${whole(output.written)} written`], badge, tone };
}

// Rates go by the job's own clock, so a slow reply does not bend them. A restart clears them.
function measure(card, count, now) {
  if (now < card.time || count < card.count) card.rates = [];
  else if (now > card.time) card.rates = [...card.rates, (count - card.count) / (now - card.time)].slice(-HISTORY);
  Object.assign(card, { count, time: now });
}

function drawCard({ element, rates }, member) {
  const part = (name) => element.querySelector(`.${name}`);
  const percent = Math.round(member.fill * 100), top = Math.max(...rates, 1);
  element.className = `card ${member.tone}`;
  part("name").textContent = part("name").title = member.name;
  part("connector").textContent = member.connector;
  part("badge").textContent = member.badge;
  part("rate").textContent = rates.length ? short(rates.at(-1)) : "–";
  part("queued").textContent = `${whole(member.queued)} queued (${percent}%)`;
  part("totals").textContent = member.totals.join(" · ");
  part("queue").ariaValueNow = percent;
  part("queue").classList.toggle("full", percent >= 90);
  part("queue").firstChild.style.width = `${percent}%`;
  const points = rates.map((rate, index) => `${HISTORY - rates.length + index},${20 - (20 * rate) / top}`);
  part("history").firstChild.setAttribute("points", points.join(" "));
}

function drawSide(side, members, now) {
  const before = cards[side];
  cards[side] = new Map();
  const chosen = members.length > MOST_CARDS ? members.toSorted((a, b) => !a.tone - !b.tone) : members;
  for (const member of chosen.slice(0, MOST_CARDS)) {
    const card = before.get(member.name) ?? {
      element: byId("member").content.firstElementChild.cloneNode(true),
      rates: [],
    };
    card.tone = member.tone;
    measure(card, member.count, now);
    drawCard(card, member);
    cards[side].set(member.name, card);
  }
  const elements = [...cards[side].values()].map((card) => card.element), stack = byId(side);
  if (members.length > MOST_CARDS) elements.push(`and ${whole(members.length - MOST_CARDS)} more`);
  const same = elements.length === stack.childNodes.length && elements.every((e, i) => e === stack.childNodes[i]);
  if (!same) stack.replaceChildren(...elements);
}

function drawWires() {
  const wires = byId("wires"), frame = wires.getBoundingClientRect();
  const edge = (element, side) => {
    const box = element.getBoundingClientRect();
    return [box[side] - frame.left, box.top + box.height / 2 - frame.top];
  };
  const wire = (card, from, to) => {
    const [x1, y1] = edge(from, "right"), [x2, y2] = edge(to, "left"), middle = (x1 + x2) / 2;
    const path = document.createElementNS(wires.namespaceURI, "path");
    path.setAttribute("d", `M${x1},${y1} C${middle},${y1} ${middle},${y2} ${x2},${y2}`);
    path.setAttribute("class", card.rates.at(-1) > 0 ? "moving" : card.tone);
    return path;
  };
  wires.replaceChildren(
    ...[...cards.inputs.values()].map((card) => wire(card, card.element, byId("operation"))),
    ...[...cards.outputs.values()].map((card) => wire(card, byId("operation"), card.element)),
  );
}

function showNotices(notices) {
  byId("notices").replaceChildren(
    ...notices.map(([className, textContent]) =>
      Object.assign(document.createElement("li"), { className, textContent })),
  );
}

function noticesOf({ inputs, outputs, gap }) {
  const notices = outputs
    .filter((output) => output.blocked !== null)
    .slice(0, MOST_NOTICES)
    .map((output) => ["bad", `Output ${output.name} is blocked: ${output.blocked}`]);
  if (gap) {
    const numbers = gap.from === gap.to ? `number ${gap.from}` : `numbers ${gap.from} to ${gap.to}`;
    notices.push(["wait", `Waiting for the missing sequence ${numbers}.`]);
  }
  const names = inputs.filter(awaited).map((input) => input.name);
  const more = names.length > MOST_NOTICES ? ` and ${names.length - MOST_NOTICES} more` : "";
  if (names.length) notices.push(["wait", `Waiting for ${names.slice(0, MOST_NOTICES).join(", ")}${more}.`]);
  return notices;
}

function draw(status) {
  const { events, checkpoint } = status;
  const texts = {
    job: status.job,
    state: status.state,
    uptime: `up ${duration(status.uptime_seconds)}`,
    verb: status.operation,
    strategy: status.strategy ?? "",
    spool: size(status.spool_bytes),
    late: whole(events.late ?? 0),
    duplicates: whole(events.duplicates ?? 0),
    gaps: whole(events.gaps ?? 0),
    checkpoints: whole(checkpoint.count),
    "checkpoint-age": checkpoint.age_seconds === null ? "none yet" : `${duration(checkpoint.age_seconds)} ago`,
  };
  for (const [id, text] of Object.entries(texts)) byId(id).textContent = text;
  document.title = `${status.job} · streammerge`;
  byId("state").className = `badge ${{ running: "good", finished: "" }[status.state] ?? "wait"}`;
  byId("view").className = "";
  showNotices(noticesOf(status));
  drawSide("inputs", status.inputs.map(describeInput), status.uptime_seconds);
  drawSide("outputs", status.outputs.map(describeOutput), status.uptime_seconds);
  drawWires();
}

function showLogin(shown) {
  byId("login").hidden = !shown;
  byId("view").hidden = byId("state").hidden = shown;
}

async function refresh() {
  const token = sessionStorage.getItem("token");
  try {
    const headers = token ? { Authorization: `Bearer ${token}` } : {};
    const response = await fetch("status", { headers, signal: AbortSignal.timeout(5000) });
    if (response.status === 401) {
      sessionStorage.removeItem("token");
      showNotices([]);
      showLogin(true);
      byId("refused").hidden = !token;
      return byId("token").focus();
    }
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    const status = await response.json();
    showLogin(false);
    draw(status);
  } catch (error) {
    byId("view").className = "stale";
    Object.assign(byId("state"), { className: "badge bad", textContent: "unreachable" });
    showNotices([["bad", `The job does not answer (${error.message}). Trying again.`]]);
  }
  clearTimeout(timer);
  timer = setTimeout(refresh, 1000);
}

byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  // No token has other characters, and a header cannot carry them.
  sessionStorage.setItem("token", byId("token").value.trim().replace(/[^!-~]/g, " "));
  byId("token").value = "";
  refresh();
});
addEventListener("resize", drawWires);
refresh();
