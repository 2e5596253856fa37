const runName = (run) => `${run.system}, ${run.reader}` + (run.seed === null ? "" : `, seed ${run.seed}`);

// Only a run that was evaluated here knows where its windows end. Predictions that were merely scored mark no question.
const isLate = (set, index) => set.answers.some((answers) => answers?.[index][1]);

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
    const name = make("small", {}, (sides.length > 1 ? `${"AB"[side]}: ` : "") + runName(data.runs[run]));
    return make("div", {}, name, make("h4", {}, badge, ...highlighted(answer)), markedPassage(characters, gold, placed));
  });
  return make("article", { tabindex: -1 }, ...heading(question), make("div", { class: sides.length > 1 ? "sides" : "" }, ...columns));
}

function startBrowser() {
  const form = document.getElementById("filters");
  const fields = form.elements;
  const show = questionList((index) => card(data.sets[fields.set.value], index, [...new Set([fields.a.value, fields.b.value])]));
  const outcomes = {
    differ: (a, b) => a !== b, a: (a, b) => a > b, b: (a, b) => b > a, wrong: (a, b) => a < 100 && b < 100, all: () => true,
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
    const [a, b] = [set.answers[fields.a.value], set.answers[fields.b.value]];
    const found = searcher(fields.search.value, set.passages);
    const hits = set.questions.flatMap((question, index) => (found(question) ? [index] : []));
    const chosen = hits.filter((index) => {
      const kind = fields.kind.value;
      const ofKind = !kind || kind === set.questions[index].kind || (kind === "later" && isLate(set, index));
      return ofKind && outcomes[fields.outcome.value](a[index][0], b[index][0]);
    });
    show(chosen, hits.length, set.questions.length);
  }

  fields.set.append(...data.sets.map((set, index) => new Option(set.name, index)));
  if (!data.sets.some((set) => set.questions.some((_, index) => isLate(set, index)))) fields.kind.querySelector("[value=later]").remove();
  offerRuns();
  followFilters(form, filter, (field) => {
    if (field === fields.set) offerRuns();
    if (field === fields.outcome) chosenOutcome = field.value;
  });
}

startBrowser();
