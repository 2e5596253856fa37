const runName = (run) => `${run.system}, ${run.reader}` + (run.seed === null ? "" : `, seed ${run.seed}`);

function answerOf(set, run, index) {
  const [f1, isRight, isLate, spans] = set.answers[run]?.[index] ?? [];
  return { f1, isRight, isLate, spans };
}

// Only a run that was evaluated here knows where its windows end. Predictions that were merely scored mark no question.
const isLate = (set, index) => set.answers.some((_, run) => answerOf(set, run, index).isLate);

function card(set, index, sides) {
  const question = set.questions[index];
  const characters = Array.from(set.passages[question.passage]);
  const gold = placesIn(question.gold);
  const answers = sides.map((run) => answerOf(set, run, index).spans.map(([place, text]) => [text ?? characters.slice(...place).join(""), place]));
  const columns = sides.map((run, side) => {
    const { f1 } = answerOf(set, run, index);
    const badge = make("span", { class: `f1 ${{ 100: "better", 0: "worse" }[f1] ?? ""}` }, `F1 ${f1}`);
    const name = make("small", {}, (sides.length > 1 ? `${"AB"[side]}: ` : "") + runName(data.runs[run]) + (set.has_offsets[run] ? "" : " (its places are guesses)"));
    // Both sides show the same stretches, so that they can be read across.
    const passage = markedPassage(characters, { gold, said: placesIn(answers[side]) }, [...gold, ...answers.flatMap(placesIn)]);
    return make("div", { class: set.has_offsets[run] ? "" : "guessed" }, name, make("h4", {}, badge, ...listed(answers[side])), passage);
  });
  return make("article", { tabindex: -1 }, ...heading(question), make("div", { class: sides.length > 1 ? "sides" : "" }, ...columns));
}

function startBrowser() {
  const fields = document.getElementById("filters").elements;
  const sides = () => [...new Set([fields.a.value, fields.b.value])];
  const outcomes = {
    differ: (a, b) => a.f1 !== b.f1,
    one: (a, b) => a.isRight !== b.isRight,
    only_a: (a, b) => a.isRight && !b.isRight,
    only_b: (a, b) => b.isRight && !a.isRight,
    a: (a, b) => a.f1 > b.f1,
    b: (a, b) => b.f1 > a.f1,
    wrong: (a, b) => a.f1 < 100 && b.f1 < 100,
    all: () => true,
  };

  let chosenOutcome = fields.outcome.value;

  function offerRuns() {
    const set = data.sets[fields.set.value];
    const offered = data.runs.map((_, index) => index).filter((index) => set.answers[index]);
    const first = offered.find((index) => data.runs[index].is_baseline) ?? offered[0];
    const other = offered.find((index) => data.runs[index].system !== data.runs[first].system);
    [[fields.a, first], [fields.b, other ?? offered.at(-1)]].forEach(([select, fallback]) => {
      const kept = select.value !== "" && set.answers[select.value] ? select.value : fallback;
      select.replaceChildren(...offered.map((index) => new Option(runName(data.runs[index]), index)));
      select.value = kept;
    });
    fields.b.parentNode.hidden = offered.length < 2;
  }

  function filter() {
    const isOne = fields.a.value === fields.b.value;
    for (const option of fields.outcome.options) option.hidden = option.disabled = isOne && !["wrong", "all"].includes(option.value);
    // Arrow keys pass over A's run on their way to another, and the choice must outlast that.
    fields.outcome.value = isOne && chosenOutcome !== "all" ? "wrong" : chosenOutcome;
    fields.outcome.querySelector("[value=wrong]").text = isOne ? "where F1 is under 100" : "where both are under 100";
    const set = data.sets[fields.set.value];
    document.getElementById("guessed").hidden = sides().every((run) => set.has_offsets[run]);
    const found = searcher(fields.search.value, set.passages);
    const hits = set.questions.flatMap((question, index) => (found(question) ? [index] : []));
    const chosen = hits.filter((index) => {
      const kind = fields.kind.value;
      const ofKind = !kind || kind === set.questions[index].kind || (kind === "later" && isLate(set, index));
      return ofKind && outcomes[fields.outcome.value](answerOf(set, fields.a.value, index), answerOf(set, fields.b.value, index));
    });
    return { items: chosen, hits: hits.length, total: set.questions.length };
  }

  fields.set.append(...data.sets.map((set, index) => new Option(set.name, index)));
  if (!data.sets.some((set) => set.questions.some((_, index) => isLate(set, index)))) fields.kind.querySelector("[value=later]").remove();
  offerRuns();
  browse((index) => card(data.sets[fields.set.value], index, sides()), filter, (field) => {
    if (field === fields.set) offerRuns();
    if (field === fields.outcome) chosenOutcome = field.value;
  });
}

startBrowser();
