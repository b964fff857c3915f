// Follows the job's status and draws it. Whatever comes from the job is set as text.
"use strict";

const HISTORY = 60;
const MOST_CARDS = 100;
const MOST_NOTICES = 20;
const SILENCE = 5000; // the job sends its status every second
// For each cause of a hold-up, its badge and its tone. The words of a notice are the job's own.
const CAUSES = {
  disk_full: ["disk full", "bad"],
  rejects_full: ["rejects full", "bad"],
  unavailable: ["unavailable", "bad"],
  blocked: ["blocked", "bad"],
  rejecting: ["rejecting everything", "bad"],
  journal_full: ["journal full", "bad"],
  gap: ["gap", "wait"],
  waiting: ["waited for", "wait"],
  silent: ["silent", "wait"],
  stale: ["stale", "wait"],
  unseen: ["field not seen", "wait"],
  idle: ["idle", "wait"],
};
// By the last state that the job gave before it closed the connection.
const ENDINGS = {
  finished: { state: "finished", tone: "good", headline: "The job has finished." },
  stopping: { state: "stopped", tone: "", headline: "The job was asked to stop." },
  failed: { state: "failed", tone: "bad", headline: "The job failed: see its log." },
};
const UNREACHABLE = { state: "unreachable", tone: "bad", headline: "The job does not answer. Trying again." };

const byId = (id) => document.getElementById(id);
const whole = new Intl.NumberFormat("en").format;
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const sentence = (text) => text[0].toUpperCase() + text.slice(1);
const drawn = new WeakMap(); // what each element of a list stands for: its key, and a card's rates
let lastState = null;
let isGraph = false; // the job has several steps, each with a card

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

// Text that is set again, or whose element is moved, loses its selection. So these two touch only what has changed.

function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function setTexts(parent, texts) {
  for (const [selector, text] of Object.entries(texts)) setText(parent.querySelector(selector), text);
}

function drawList(list, template, items, keyOf, drawItem) {
  const before = new Map([...list.children].map((element) => [drawn.get(element).key, element]));
  const elements = items.map((item, index) => {
    const key = JSON.stringify(keyOf(item, index));
    const element = before.get(key) ?? byId(template).content.firstElementChild.cloneNode(true);
    if (!before.delete(key)) drawn.set(element, { key, rates: [] });
    drawItem(element, item);
    return element;
  });
  for (const element of [...list.children]) if (!elements.includes(element)) element.remove();
  elements.forEach((element, index) => {
    if (list.children[index] !== element) list.insertBefore(element, list.children[index] ?? null);
  });
}

function drawMore(id, count) {
  setText(byId(id), count > 0 ? `and ${whole(count)} more` : "");
}

function badgeOf(holdUp) {
  const [words, tone] = CAUSES[holdUp.cause];
  return { badge: `${words}${holdUp.cause === "waiting" ? "" : " for"} ${duration(holdUp.seconds)}`, tone };
}

// A card has the same figures all its life, so that its height does not change.

function describeInput(input, holdUps) {
  const figures = [
    [`${whole(input.read)} read`],
    [`${whole(input.rejected)} rejected`, input.rejected ? "bad" : ""],
    [`${whole(input.filtered)} filtered out`],
    [`${whole(input.skipped)} skipped`],
    [`${whole(input.passed)} passed on`, "sum"],
    [`${whole(input.queued)} queued`],
  ];
  if (input.journal_bytes !== null) {
    figures.push([`${whole(input.unread)} unread`], [`journal ${size(input.journal_bytes)}`]);
  }
  const holdUp = holdUps.find((each) => each.input === input.name);
  const badge = holdUp ? badgeOf(holdUp) : { badge: input.ended ? "ended" : "", tone: "" };
  return { ...input, count: input.read, figures, sources: [], ...badge };
}

// What comes in on each wire, and the conditions that it then meets.
function sourcesOf(wires, conditions) {
  const lines = wires.map((wire) => `from ${wire.from}: ${whole(wire.received)} received, ${whole(wire.queued)} queued`);
  return [...lines, ...conditions.map((condition) => `where ${condition}`)];
}

function drawLines(list, lines) {
  drawList(list, "figure", lines, (_, index) => index, setText);
}

function tallyOf(step) {
  return [[step.filtered, "filtered out"], [step.rejected, "rejected"], [step.duplicates, "repeats"], [step.written, "written"]];
}

// What a step holds, and how far the time of each side has come.
function holdingsOf(step) {
  const sides = (step.sides ?? []).flatMap((side, index) => [
    [`${step.inputs[index]}: held`, whole(side.held)],
    [`${step.inputs[index]}: time`, `${side.time ?? "none yet"}`.replace("T", " ").replace(/\.\d+Z/, " UTC")],
  ]);
  const totals = [["Held", step.held], ["Counts", step.counts]].filter(([, count]) => count !== undefined);
  return step.sides ? sides : totals.map(([name, count]) => [name, whole(count)]);
}

function drawHoldings(list, step) {
  const rows = step ? holdingsOf(step) : [];
  list.hidden = !rows.length;
  drawList(list, "holding", rows, (_, index) => index, (row, [name, value]) => setTexts(row, { dt: name, dd: value }));
}

function describeStep(step, holdUps) {
  const tones = { rejected: step.rejected ? "bad" : "", written: "sum" };
  const figures = tallyOf(step).map(([count, name]) => [`${whole(count)} ${name}`, tones[name]]);
  const waits = step.waiting_for.length ? `waits for ${step.waiting_for.join(", ")}` : "";
  const holdUp = holdUps.find((each) => each.step === step.name);
  const badge = holdUp ? badgeOf(holdUp) : { badge: step.ended ? "ended" : step.held_back ? "waits for its readers" : waits, tone: "" };
  const connector = [step.operation, step.strategy].filter(Boolean).join(", ");
  return { ...step, connector, count: step.written, figures, sources: sourcesOf(step.wires, step.where), ...badge };
}

function describeOutput(output, holdUps) {
  const figures = [
    [`${whole(output.filtered)} filtered out`],
    [`${whole(output.rejected)} rejected`, output.rejected ? "bad" : ""],
    [`${whole(output.unconfirmed)} unconfirmed`],
    [`${whole(output.written)} written`, "sum"],
  ];
  const sources = sourcesOf([{ ...output, from: output.input }], output.where);
  const holdUp = holdUps.find((each) => each.problem === output.blocked);
  return { ...output, count: output.written, figures, sources, ...(holdUp ? badgeOf(holdUp) : { badge: "", tone: "" }) };
}

// Rates go by the job's own clock, so a slow reply does not bend them. A restart clears them.
function measure(card, count, now) {
  if (now < card.time) card.rates = [];
  else if (now > card.time) {
    // A record that is rejected after it was read comes off the count.
    card.rates = [...card.rates, Math.max(count - card.count, 0) / (now - card.time)].slice(-HISTORY);
  }
  Object.assign(card, { count, time: now });
}

function drawCard(element, member, now) {
  const part = (name) => element.querySelector(`.${name}`), card = drawn.get(element);
  measure(card, member.count, now);
  const { rates } = card, percent = Math.round(member.fill * 100), top = Math.max(...rates, 1);
  Object.assign(card, { tone: member.tone, member });
  element.className = `card ${member.tone}`;
  setTexts(element, {
    ".name": member.name,
    ".connector": member.connector,
    ".badge": member.badge,
    ".rate": rates.length ? short(+rates.at(-1).toFixed(1)) : "–",
  });
  part("badge").title = member.badge;
  drawLines(part("sources"), member.sources);
  drawList(part("figures"), "figure", member.figures, (_, index) => index, (figure, [text, tone = ""]) => {
    setText(figure, text);
    figure.className = tone;
  });
  part("queue").ariaValueNow = percent;
  part("queue").classList.toggle("full", percent >= 90);
  part("queue").firstChild.style.width = `${percent}%`;
  const points = rates.map((rate, index) => `${HISTORY - rates.length + index},${20 - (20 * rate) / top}`);
  part("history").firstChild.setAttribute("points", points.join(" "));
}

function drawSide(side, members, now) {
  const chosen = members.length > MOST_CARDS ? members.toSorted((a, b) => !a.tone - !b.tone) : members;
  const keyOf = (member) => member.name;
  drawList(byId(side), "member", chosen.slice(0, MOST_CARDS), keyOf, (card, member) => drawCard(card, member, now));
  drawMore(`more-${side}`, members.length - MOST_CARDS);
}

function drawWires() {
  const wires = byId("wires"), frame = wires.getBoundingClientRect();
  const cards = (side) => [...byId(side).children], member = (card) => drawn.get(card).member;
  const box = (card) => {
    const { left, right, top, bottom } = card.getBoundingClientRect(), y = (top + bottom) / 2 - frame.top;
    return { left: left - frame.left, right: right - frame.left, top: top - frame.top, bottom: bottom - frame.top, y };
  };
  const course = (from, to) => {
    const a = box(from), b = box(to), middle = (a.right + b.left) / 2, centre = (a.left + a.right) / 2;
    if (a.left !== b.left) return `M${a.right},${a.y} C${middle},${a.y} ${middle},${b.y} ${b.left},${b.y}`;
    if (from.nextElementSibling === to) return `M${centre},${a.bottom} V${b.top}`;
    return `M${a.left},${a.bottom - 16} C${a.left - 44},${a.bottom} ${b.left - 44},${b.top} ${b.left},${b.top + 16}`;
  };
  const wire = (measured, from, to) => {
    const { rates, tone } = drawn.get(measured), path = document.createElementNS(wires.namespaceURI, "path");
    path.setAttribute("d", course(from, to));
    path.setAttribute("class", rates.at(-1) > 0 ? "moving" : tone);
    return path;
  };
  const steps = isGraph ? cards("steps") : [byId("operation")];
  const means = (read, name) => read === name || read.replace(/\.\d+$/, "") === name; // a split's part has its number
  const readers = (name) => steps.filter((step) => !isGraph || member(step).inputs.some((read) => means(read, name)));
  const writers = (read) => steps.filter((step) => !isGraph || means(read, member(step).name));
  wires.replaceChildren(
    ...cards("inputs").flatMap((card) => readers(member(card).declared_as).map((step) => wire(card, card, step))),
    ...cards("steps").flatMap((card) => readers(member(card).name).map((step) => wire(card, card, step))),
    ...cards("outputs").flatMap((card) => writers(member(card).input).map((step) => wire(card, step, card))),
  );
}

function drawHoldUps(holdUps) {
  byId("notices").hidden = !holdUps.length;
  const keyOf = ({ cause, input, output, step }) => [cause, input, output, step];
  drawList(byId("hold-ups"), "hold-up", holdUps.slice(0, MOST_NOTICES), keyOf, (notice, holdUp) => {
    notice.className = CAUSES[holdUp.cause][1];
    const lasted = `for ${duration(holdUp.seconds)}`;
    setTexts(notice, { ".problem": sentence(holdUp.problem), ".remedy": holdUp.remedy, ".lasted": lasted });
  });
  drawMore("more-hold-ups", holdUps.length - MOST_NOTICES);
}

function drawRejects({ count, latest }) {
  byId("reject-count").hidden = !count;
  byId("rejects").hidden = !latest.length;
  setText(byId("reject-count"), `${whole(count)} rejected`);
  setText(byId("rejects-file"), [...new Set(latest.map((reject) => reject.file))].join(", "));
  drawList(byId("latest-rejects"), "reject", latest, ({ input, line }) => [input, line], (row, reject) =>
    setTexts(row, {
      ".input": reject.input,
      ".line": `${reject.unit} ${reject.line}`,
      ".fault": sentence(reject.meaning),
      ".age": `${duration(reject.age_seconds)} ago`,
    }));
}

function drawState(state, tone) {
  setText(byId("state"), state);
  byId("state").className = `badge ${tone}`;
}

function drawHeadline(text, tone) {
  setText(byId("headline"), text);
  byId("headline").className = tone;
  byId("headline").title = text;
}

function draw(status) {
  const { events, checkpoint, hold_ups: holdUps, uptime_seconds: now } = status;
  showLogin(false);
  byId("view").hidden = false;
  byId("view").className = "";
  setTexts(document, {
    "#job": status.job,
    "#uptime": `up ${duration(now)}`,
    "#verb": status.operation,
    "#strategy": status.strategy ?? "",
    "#spool": size(status.spool_bytes),
    "#late": whole(events.late ?? 0),
    "#duplicates": whole(events.duplicates ?? 0),
    "#gaps": whole(events.gaps ?? 0),
    "#checkpoints": whole(checkpoint.count),
    "#checkpoint-age": checkpoint.age_seconds === null ? "none yet" : `${duration(checkpoint.age_seconds)} ago`,
  });
  document.title = `${status.job} · streammerge`;
  drawState(status.state, status.state === "running" ? "good" : "wait");
  if (holdUps.length) {
    const others = holdUps.length > 1 ? `${holdUps.length} hold-ups. ` : "";
    drawHeadline(others + sentence(holdUps[0].problem), CAUSES[holdUps[0].cause][1]);
  } else drawHeadline("Nothing is held up.", "");
  drawSide("inputs", status.inputs.map((input) => describeInput(input, holdUps)), now);
  isGraph = status.operation === "steps";
  byId("flow").className = isGraph ? "graph" : "";
  byId("steps").hidden = !isGraph;
  setText(byId("middle"), isGraph ? "Steps" : "Operation");
  const steps = isGraph ? status.steps.map((step) => describeStep(step, holdUps)) : [];
  drawList(byId("steps"), "member", steps, (step) => step.name, (card, step) => {
    drawCard(card, step, now);
    drawHoldings(card.querySelector(".holdings"), step);
  });
  const only = isGraph ? null : status.steps[0];
  drawLines(byId("sources"), only ? sourcesOf(only.wires, only.where) : []);
  const tally = only ? tallyOf(only).filter(([, name]) => name !== "repeats") : [];
  drawList(byId("tally"), "holding", tally, (_, index) => index, (row, [count, name]) =>
    setTexts(row, { dt: sentence(name), dd: whole(count) }));
  drawHoldings(byId("holdings"), only);
  drawSide("outputs", status.outputs.map((output) => describeOutput(output, holdUps)), now);
  drawHoldUps(holdUps);
  drawRejects(status.rejects);
  drawWires();
  lastState = status.state;
}

// The last figures stay. They are final if the job said that it was ending, and may be out of date if not.
function drawEnding() {
  const ending = ENDINGS[lastState] ?? UNREACHABLE;
  byId("summary").hidden = false;
  byId("view").className = ending === UNREACHABLE ? "ended stale" : "ended";
  drawState(ending.state, ending.tone);
  drawHeadline(ending.headline, ending.tone);
  for (const rate of document.querySelectorAll(".rate")) setText(rate, "–");
}

function showLogin(shown) {
  byId("login").hidden = !shown;
  byId("summary").hidden = byId("life").hidden = shown;
  if (shown) byId("view").hidden = true;
}

// Resolves when the form has been sent.
function askForToken(refusal) {
  showLogin(true);
  setText(byId("refused"), refusal);
  byId("token").focus();
  return new Promise((resolve) => {
    byId("login").onsubmit = (event) => {
      event.preventDefault();
      // No token has other characters, and a header cannot carry them.
      sessionStorage.setItem("token", byId("token").value.trim().replace(/[^!-~]/g, " "));
      byId("token").value = "";
      setText(byId("refused"), "");
      resolve();
    };
  });
}

// Draws each status until the job closes the connection or falls silent. Gives false if it wants a token.
// An EventSource would be shorter, but it cannot send one.
async function listen() {
  const token = sessionStorage.getItem("token"), connection = new AbortController();
  const watch = () => setTimeout(() => connection.abort(), SILENCE);
  let watchdog = watch(), text = "";
  try {
    const headers = token ? { Authorization: `Bearer ${token}` } : {};
    const response = await fetch("events", { headers, signal: connection.signal });
    if (!response.ok) return response.status !== 401;
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let chunk; !(chunk = await reader.read()).done; ) {
      clearTimeout(watchdog);
      watchdog = watch();
      const events = (text + chunk.value).split("\n\n");
      text = events.pop();
      if (events.length) draw(JSON.parse(events.at(-1).slice("data: ".length)));
    }
  } catch {
    connection.abort();
  } finally {
    clearTimeout(watchdog);
  }
  return true;
}

async function follow() {
  for (let typed = false; ; ) {
    if (await listen()) {
      typed = false;
      showLogin(false);
      drawEnding();
      await new Promise((resolve) => setTimeout(resolve, 1000));
    } else {
      sessionStorage.removeItem("token");
      await askForToken(typed ? "That is not the token." : "");
      typed = true;
    }
  }
}

byId("token").addEventListener("input", () => setText(byId("refused"), ""));
addEventListener("resize", drawWires);
follow();
