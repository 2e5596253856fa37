// Training curves: a figure for each system, with a line for each seed and stage.
const STAGE_COLOURS = ["#2457a6", "#b85c00", "#136c43", "#8a3fa8"];
const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [520, 230, 44, 508, 10, 204];
const colourOf = (stage) => STAGE_COLOURS[stage % STAGE_COLOURS.length];
const rounded = (value) => Number(value.toPrecision(3));
const counted = (steps) => Math.round(steps).toLocaleString("en");

// Steps count on from one stage to the next.
function linesOf(runs, kind) {
  const lines = runs.flatMap((run) => {
    let before = 0;
    return run.curves.map((curve, stage) => {
      const points = curve[kind].map(([step, value]) => [before + step, value]);
      before += curve.steps;
      return { points, stage, seed: run.seed, end: before };
    });
  });
  return lines.filter(({ points }) => points.length);
}

// `scale` is the lines of every system, which decide the axes.
function chart(lines, scale, name, isLog) {
  const scaled = (value) => (isLog ? Math.log10(Math.max(value, 1e-3)) : value);
  const all = lines.flatMap((line) => line.points);
  const last = Math.max(...scale.map(({ end }) => end));
  const levels = scale.flatMap(({ points }) => points.map(([, value]) => scaled(value)));
  const [low, high] = [Math.min(...levels), Math.max(...levels)];
  const x = (step) => LEFT + ((RIGHT - LEFT) * step) / last;
  const y = (level) => BOTTOM - ((BOTTOM - TOP) * (level - low)) / (high - low || 1);
  const svg = make("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": name, tabindex: 0 });
  for (const level of new Set([0, 1, 2, 3].map((third) => low + ((high - low) * third) / 3))) {
    const label = make("text", { x: LEFT - 5, y: y(level) + 4, "text-anchor": "end" }, String(rounded(isLog ? 10 ** level : level)));
    svg.append(make("line", { x1: LEFT, x2: RIGHT, y1: y(level), y2: y(level) }), label);
  }
  for (const end of new Set(lines.map((line) => line.end))) {
    const label = make("text", { x: x(end), y: HEIGHT - 8, "text-anchor": "end" }, `step ${counted(end)}`);
    svg.append(make("line", { x1: x(end), x2: x(end), y1: TOP, y2: BOTTOM }), label);
  }
  for (const { points, stage } of lines) {
    const path = [points[0], ...points].map(([step, value]) => `${x(step)},${y(scaled(value))}`).join(" ");
    svg.append(make("polyline", { points: path, stroke: colourOf(stage), class: stage % 2 ? "later" : "" }));
    // Scores are few, and a stage may have only one.
    if (!isLog) svg.append(...points.map(([step, value]) => make("circle", { cx: x(step), cy: y(value), r: 3.5, fill: colourOf(stage) })));
  }

  const [cursor, reading] = [make("line", { class: "cursor", y1: TOP, y2: BOTTOM }), make("output", {}, name)];
  const steps = [...new Set(all.map(([step]) => step))].sort((a, b) => a - b);
  let at = -1;
  function read(index) {
    at = Math.min(Math.max(index, 0), steps.length - 1);
    for (const side of ["x1", "x2"]) cursor.setAttribute(side, x(steps[at]));
    const values = lines.flatMap(({ points, seed }) => points.filter(([step]) => step === steps[at]).map(([, value]) => `${rounded(value)} (seed ${seed})`));
    reading.textContent = `${name} at step ${counted(steps[at])}: ${values.join(", ")}`;
    svg.append(cursor);
  }
  svg.addEventListener("pointermove", ({ clientX }) => {
    const { left, width } = svg.getBoundingClientRect();
    const distances = steps.map((step) => Math.abs(x(step) - ((clientX - left) * WIDTH) / width));
    read(distances.indexOf(Math.min(...distances)));
  });
  svg.addEventListener("keydown", ({ key }) => key in { ArrowLeft: 0, ArrowRight: 0 } && read(at + (key === "ArrowLeft" ? -1 : 1)));
  return [reading, svg];
}

function figure(title, runs) {
  const stages = runs[0].curves.map(({ sets, steps }, stage) => make("span", { style: `color: ${colourOf(stage)}` }, `${sets}, ${counted(steps)} steps`));
  const charts = Object.entries({ loss: "Loss", held_out: "Held-out F1", dev: "Dev F1" }).flatMap(([kind, name]) => {
    const lines = linesOf(runs, kind);
    return lines.length ? chart(lines, linesOf(data.runs, kind), name, kind === "loss") : [];
  });
  return make("figure", {}, make("figcaption", {}, title, make("small", {}, ...stages)), ...charts);
}

function drawCurves() {
  const groups = Map.groupBy(data.runs.filter((run) => run.curves.length), (run) => `${run.system}, ${run.reader}`);
  const figures = [...groups].map(([title, runs]) => figure(title, runs));
  document.getElementById("curves").append(...(figures.length ? figures : ["These results come with no training log."]));
}

drawCurves();
