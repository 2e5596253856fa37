// Training curves: a figure for each system, with a line for each seed and stage.
const COLOURS = [0, 1, 2, 3, 4, 5].map((number) => `var(--series-${number})`);
const DASHES = ["none", "7 4", "1 4", "9 4 1 4"]; // So that seeds differ in print and in forced colours too.
const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM, LABEL] = [520, 230, 52, 508, 10, 204, 100];
const SEEDS = [...new Set(data.runs.filter((run) => run.curves.length).map(({ seed }) => seed))];
const colourOf = (seed) => COLOURS[SEEDS.indexOf(seed) % COLOURS.length];
const strokeOf = (seed) => ({ stroke: colourOf(seed), "stroke-dasharray": DASHES[SEEDS.indexOf(seed) % DASHES.length] });
const rounded = (value) => Number(value.toPrecision(3));
const counted = (steps) => Math.round(steps).toLocaleString("en");

// Steps count on from one stage to the next.
function linesOf(runs, kind) {
  const lines = runs.flatMap((run) => {
    let before = 0;
    return run.curves.map((curve) => {
      const points = curve[kind].map(([step, value, first = step]) => [before + step, value, before + first]);
      before += curve.steps;
      return { points, seed: run.seed, end: before };
    });
  });
  return lines.filter(({ points }) => points.length);
}

// Round values from `low` to `high`, such as 0.5, 1, 2 and 5 on a log scale, or 40, 45 and 50.
function ticks(low, high, isLog) {
  const round = Array.from({ length: 8 }, (_, power) => [1, 2, 5].map((digit) => digit * 10 ** (power - 4))).flat();
  const within = round.filter((value) => low <= value && value <= high);
  if (isLog && within.length > 2) return within;
  const gap = round.find((each) => (high - low) / each <= 5);
  const first = Math.ceil(low / gap);
  return high > low ? Array.from({ length: Math.floor(high / gap) - first + 1 }, (_, index) => (first + index) * gap) : [low];
}

// `scale` is the lines of every system, which decide the axes.
function chart(lines, scale, name, isLog) {
  const drawn = (value) => (isLog ? Math.max(value, 1e-3) : value);
  const level = (value) => (isLog ? Math.log10(drawn(value)) : value);
  const all = lines.flatMap((line) => line.points);
  const last = Math.max(...scale.map(({ end }) => end));
  const values = scale.flatMap(({ points }) => points.map(([, value]) => drawn(value)));
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const x = (step) => LEFT + ((RIGHT - LEFT) * step) / last;
  const y = (value) => BOTTOM - ((BOTTOM - TOP) * (level(value) - level(low))) / (level(high) - level(low) || 1);
  const svg = make("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": name, tabindex: 0 });
  for (const tick of ticks(low, high, isLog)) {
    const label = make("text", { x: LEFT - 5, y: y(tick) + 4, "text-anchor": "end" }, String(rounded(tick)));
    svg.append(make("line", { x1: LEFT, x2: RIGHT, y1: y(tick), y2: y(tick) }), label);
  }
  let free = WIDTH; // A label is left out where it would run into the next.
  for (const end of [...new Set(lines.map((line) => line.end))].sort((a, b) => b - a)) {
    svg.append(make("line", { x1: x(end), x2: x(end), y1: TOP, y2: BOTTOM }));
    if (x(end) > free) continue;
    svg.append(make("text", { x: x(end), y: HEIGHT - 8, "text-anchor": "end" }, `step ${counted(end)}`));
    free = x(end) - LABEL;
  }
  for (const { points, seed } of lines) {
    const path = [points[0], ...points].map(([step, value]) => `${x(step)},${y(value)}`).join(" ");
    svg.append(make("polyline", { points: path, ...strokeOf(seed) }));
    const dot = ([step, value]) => make("circle", { cx: x(step), cy: y(value), r: isLog ? 2 : 3.5, fill: colourOf(seed) });
    if (points.every(([step, , first]) => first === step)) svg.append(...points.map(dot));
  }

  const [cursor, reading] = [make("line", { class: "cursor", y1: TOP, y2: BOTTOM }), make("output", {})];
  const steps = [...new Set(all.map(([step]) => step))].sort((a, b) => a - b);
  let at = -1;
  function read(index) {
    at = Math.min(Math.max(index, 0), steps.length - 1);
    for (const side of ["x1", "x2"]) cursor.setAttribute(side, x(steps[at]));
    const found = lines.flatMap(({ points, seed }) => points.filter(([step]) => step === steps[at]).map(([, value]) => `${rounded(value)} (seed ${seed})`));
    const [step, , first] = all.find(([step]) => step === steps[at]);
    const when = first === step ? `at step ${counted(step)}` : `over steps ${counted(first)} to ${counted(step)}`;
    reading.textContent = `${name} ${when}: ${found.join(", ")}`;
    svg.append(cursor);
  }
  function point({ clientX }) {
    const { left, width } = svg.getBoundingClientRect();
    const distances = steps.map((step) => Math.abs(x(step) - ((clientX - left) * WIDTH) / width));
    read(distances.indexOf(Math.min(...distances)));
  }
  svg.addEventListener("pointermove", point);
  svg.addEventListener("pointerdown", point); // A finger that taps does not move.
  svg.addEventListener("keydown", ({ key }) => key in { ArrowLeft: 0, ArrowRight: 0 } && read(at + (key === "ArrowLeft" ? -1 : 1)));
  // Its values go below it, since a line that wraps would move it from under the finger.
  return [make("div", { class: "measure" }, name), svg, reading];
}

function figure(title, runs) {
  const stages = runs[0].curves.map(({ sets, steps }) => `${sets}, ${counted(steps)} step${steps === 1 ? "" : "s"}`).join("; then ");
  const sample = (seed) => make("svg", { class: "sample", viewBox: "0 0 28 8", "aria-hidden": true }, make("polyline", { points: "1,4 27,4", ...strokeOf(seed) }));
  const key = runs.map(({ seed }) => make("span", {}, sample(seed), ` seed ${seed}`));
  const watched = [...new Set(runs.flatMap((run) => run.curves.flatMap((curve) => curve.watched)))].join(", or ");
  const charts = Object.entries({ loss: "Loss", held_out: `F1 on ${watched}`, dev: "Dev F1" }).flatMap(([kind, name]) => {
    const lines = linesOf(runs, kind);
    return lines.length ? chart(lines, linesOf(data.runs, kind), name, kind === "loss") : [];
  });
  return make("figure", {}, make("figcaption", {}, title, make("small", {}, stages), make("small", {}, ...key)), ...charts);
}

function drawCurves() {
  const groups = Map.groupBy(data.runs.filter((run) => run.curves.length), (run) => `${run.system}, ${run.reader}`);
  const figures = [...groups].map(([title, runs]) => figure(title, runs));
  document.getElementById("curves").append(...(figures.length ? figures : ["These results come with no training log."]));
}

drawCurves();
