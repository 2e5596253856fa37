function card(question, wanted) {
  const characters = Array.from(data.passages[question.passage]);
  const flags = Object.entries(question.flags);
  const reasons = flags.map(([probe, spans]) => {
    const chose = listed(spans.map(([start, end]) => characters.slice(start, end).join("")));
    const held = question.matched[probe]?.length;
    const parts = new Set(question.gold.map(([text]) => text.toLowerCase())).size;
    const partly = data.parts && held < parts && `holds only ${held} of the answer's ${parts} parts`;
    const reason = partly ? data.reasons[probe].replace("holds an answer", partly) : data.reasons[probe];
    return make("li", {}, make("span", { class: "f1" }, probe), reason, make("small", {}, chose));
  });
  const said = question.flags[wanted] ?? flags.flatMap(([, spans]) => spans);
  // A gold offset names one place, and the probe may have found the same words at another.
  const matched = question.flags[wanted] ? (question.matched[wanted] ?? []) : Object.values(question.matched).flat();
  const sides = [make("ul", { class: "reasons" }, ...reasons), markedPassage(characters, [...goldSpans(question), ...matched], said)];
  return make("article", { tabindex: -1 }, ...heading(question), make("div", { class: flags.length ? "sides" : "" }, ...sides));
}

const form = document.getElementById("filters");
const show = questionList((question) => card(question, form.elements.probe.value));

function filter() {
  const wanted = form.elements.probe.value;
  const found = searcher(form.elements.search.value, data.passages);
  const flagged = ({ flags }) => ({ any: Object.keys(flags).length, none: !Object.keys(flags).length })[wanted] ?? flags[wanted];
  const hits = data.questions.filter(found);
  show(hits.filter(flagged), hits.length, data.questions.length);
}

followFilters(form, filter);
