const STAGE_COLOURS = ["#2457a6", "#d9730d", "#136c43", "#8a3fa8"];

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

const runName = (run) => `${run.system}, ${run.reader}` + (run.seed === null ? "" : `, seed ${run.seed}`);

function card(set, index, sides) {
  const question = set.questions[index];
  const characters = Array.from(set.passages[question.passage]);
  const gold = goldSpans(question);
  const columns = sides.map((run, side) => {
    const [f1, , said] = set.answers[run][index];
    const badge = make("span", { class: `f1 ${{ 100: "better", 0: "worse" }[f1] ?? ""}` }, `F1 ${f1}`);
    const placed = said.filter(Array.isArray);
    const texts = said.map((span) => (Array.isArray(span) ? characters.slice(...span).join("") : span));
    const answer = listed(texts) + (placed.length < said.length ? " (not in the passage)" : "");
    const name = make("small", {}, `${"AB"[side]}: ${runName(data.runs[run])}`);
    return make("div", {}, name, make("h4", {}, badge, answer), markedPassage(characters, gold, placed));
  });
  return make("article", {}, ...heading(question), make("div", { class: "sides" }, ...columns));
}

function startBrowser() {
  const form = document.getElementById("filters");
  const fields = form.elements;
  const show = questionList((index) => card(data.sets[fields.set.value], index, [fields.a.value, fields.b.value]));
  const outcomes = {
    differ: (a, b) => a !== b, a: (a, b) => a > b, b: (a, b) => b > a, wrong: (a, b) => a < 100 && b < 100, all: () => true,
  };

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

  function filter() {
    const set = data.sets[fields.set.value];
    const [a, b] = [set.answers[fields.a.value], set.answers[fields.b.value]];
    const found = searcher(fields.search.value, set.passages);
    const chosen = set.questions.flatMap((question, index) => {
      const kind = fields.kind.value;
      const ofKind = !kind || kind === question.kind || (kind === "later" && (a[index][1] || b[index][1]));
      return ofKind && found(question) && outcomes[fields.outcome.value](a[index][0], b[index][0]) ? [index] : [];
    });
    show(chosen, set.questions.length);
  }

  fields.set.append(...data.sets.map((set, index) => new Option(set.name, index)));
  offerRuns();
  if (fields.a.value === fields.b.value) fields.outcome.value = "wrong";
  form.addEventListener("input", (event) => {
    if (event.target === fields.set) offerRuns();
    filter();
  });
  form.addEventListener("submit", (event) => event.preventDefault());
  filter();
}

drawCurves();
startBrowser();
