// Users' text reaches the page through append() alone, which never parses it as markup.
"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const STAGE_COLOURS = ["#2457a6", "#d9730d", "#136c43", "#8a3fa8"];
const PAGE_SIZE = 15;

function make(tag, attributes, ...children) {
  const drawn = ["svg", "line", "text", "polyline"].includes(tag);
  const node = drawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function figure(title, runs) {
  const lines = runs.flatMap((run) => {
    let before = 0;
    return run.curves.map((curve, stage) => {
      const points = curve.points.map(([step, loss]) => [before + step, Math.log10(Math.max(loss, 1e-3))]);
      before = points.at(-1)[0];
      return { points, colour: STAGE_COLOURS[stage % STAGE_COLOURS.length] };
    });
  });
  const all = lines.flatMap((line) => line.points);
  const last = Math.max(...all.map(([step]) => step));
  const [low, high] = [Math.min, Math.max].map((pick) => pick(...all.map(([, loss]) => loss)));
  const x = (step) => 36 + (218 * step) / last;
  const y = (loss) => 112 - (102 * (loss - low)) / (high - low || 1);
  const svg = make("svg", { viewBox: "0 0 260 130", role: "img", "aria-label": `Loss of ${title}` });
  for (const level of [low, (low + high) / 2, high]) {
    svg.append(
      make("line", { x1: 36, x2: 254, y1: y(level), y2: y(level) }),
      make("text", { x: 31, y: y(level) + 3, "text-anchor": "end" }, String(Number((10 ** level).toPrecision(3)))),
    );
  }
  svg.append(make("text", { x: 254, y: 126, "text-anchor": "end" }, `step ${Math.round(last).toLocaleString("en")}`));
  for (const { points, colour } of lines) {
    const path = [points[0], ...points].map(([step, loss]) => `${x(step)},${y(loss)}`).join(" ");
    svg.append(make("polyline", { points: path, stroke: colour }));
  }
  const key = runs[0].curves.map((curve, stage) => make("span", { style: `color: ${lines[stage].colour}` }, curve.sets));
  return make("figure", {}, make("figcaption", {}, title, make("small", {}, ...key)), svg);
}

function drawCurves() {
  const groups = new Map();
  for (const run of data.runs.filter((each) => each.curves.length)) {
    const title = `${run.system}, ${run.reader}`;
    groups.set(title, [...(groups.get(title) ?? []), run]);
  }
  const figures = [...groups].map(([title, runs]) => figure(title, runs));
  document.getElementById("curves").append(...(figures.length ? figures : ["These results come with no training log."]));
}

// Offsets count code points, as Python's do, and JavaScript's strings do not.
function markedPassage(characters, gold, said) {
  const cuts = [...new Set([0, characters.length, ...gold.flat(), ...said.flat()])].sort((a, b) => a - b);
  const pieces = cuts.slice(1).map((end, index) => {
    const start = cuts[index];
    const covers = (spans) => spans.some(([from, to]) => from <= start && end <= to);
    const classes = [covers(gold) && "gold", covers(said) && "said"].filter(Boolean).join(" ");
    const text = characters.slice(start, end).join("");
    return classes ? make("mark", { class: classes }, text) : text;
  });
  return make("div", { class: "passage", tabindex: 0 }, ...pieces);
}

const runName = (run) => `${run.system}, ${run.reader}` + (run.seed === null ? "" : `, seed ${run.seed}`);
const listed = (texts) => texts.map((text) => `“${text}”`).join(", ") || "no answer";

function card(set, index, sides) {
  const question = set.questions[index];
  const characters = Array.from(set.passages[question.passage]);
  const gold = question.gold.filter(([, at]) => at !== null).map(([text, at]) => [at, at + Array.from(text).length]);
  const columns = sides.map((run, side) => {
    const [f1, , said] = set.answers[run][index];
    const badge = make("span", { class: `f1 ${{ 100: "better", 0: "worse" }[f1] ?? ""}` }, `F1 ${f1}`);
    const answer = listed(said.map(([start, end]) => characters.slice(start, end).join("")));
    const name = make("small", {}, `${"AB"[side]}: ${runName(data.runs[run])}`);
    return make("div", {}, name, make("h4", {}, badge, answer), markedPassage(characters, gold, said));
  });
  const golds = listed(question.gold.map(([text]) => text));
  const absent = gold.length < question.gold.length ? " (not in the passage)" : "";
  return make(
    "article", {},
    make("h3", {}, question.text),
    make("div", {}, `Gold: ${golds}${absent}`),
    make("small", {}, `id ${question.id}`),
    make("div", { class: "sides" }, ...columns),
  );
}

function startBrowser() {
  const form = document.getElementById("filters");
  const fields = form.elements;
  const list = document.getElementById("questions");
  const more = document.getElementById("more");
  const outcomes = {
    differ: (a, b) => a !== b, a: (a, b) => a > b, b: (a, b) => b > a, wrong: (a, b) => a < 100 && b < 100, all: () => true,
  };
  let waiting = [];

  function offerRuns() {
    const set = data.sets[fields.set.value];
    const offered = data.runs.map((_, index) => index).filter((index) => set.answers[index]);
    const other = offered.find((index) => data.runs[index].system !== data.runs[offered[0]].system);
    [[fields.a, offered[0]], [fields.b, other ?? offered.at(-1)]].forEach(([select, fallback]) => {
      const kept = select.value !== "" && set.answers[select.value] ? select.value : fallback;
      select.replaceChildren(...offered.map((index) => new Option(runName(data.runs[index]), index)));
      select.value = kept;
    });
  }

  function showMore() {
    const sides = [fields.a.value, fields.b.value];
    const cards = waiting.splice(0, PAGE_SIZE).map((index) => card(data.sets[fields.set.value], index, sides));
    list.append(...cards);
    more.hidden = !waiting.length;
    for (const passage of cards.flatMap((each) => [...each.querySelectorAll(".passage")])) {
      passage.scrollTop = ((passage.querySelector(".said") ?? passage.querySelector(".gold"))?.offsetTop ?? 0) - 80;
    }
  }

  function filter() {
    const set = data.sets[fields.set.value];
    const [a, b] = [set.answers[fields.a.value], set.answers[fields.b.value]];
    const wanted = fields.search.value.trim().toLowerCase();
    const holds = (text) => text.toLowerCase().includes(wanted);
    const inPassage = set.passages.map(holds);
    waiting = set.questions.flatMap((question, index) => {
      const kind = fields.kind.value;
      const ofKind = !kind || kind === question.kind || (kind === "later" && a[index][1]);
      const found = inPassage[question.passage] || [question.text, question.id, ...question.gold.map(([text]) => text)].some(holds);
      return ofKind && found && outcomes[fields.outcome.value](a[index][0], b[index][0]) ? [index] : [];
    });
    const counts = [waiting, set.questions].map((each) => each.length.toLocaleString("en"));
    document.getElementById("count").textContent = `${counts[0]} of ${counts[1]} questions.`;
    list.replaceChildren();
    showMore();
  }

  fields.set.append(...data.sets.map((set, index) => new Option(set.name, index)));
  offerRuns();
  if (fields.a.value === fields.b.value) fields.outcome.value = "wrong";
  form.addEventListener("input", (event) => {
    if (event.target === fields.set) offerRuns();
    filter();
  });
  form.addEventListener("submit", (event) => event.preventDefault());
  more.addEventListener("click", showMore);
  filter();
}

drawCurves();
startBrowser();
