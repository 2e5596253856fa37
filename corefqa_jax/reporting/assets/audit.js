function card(question, wanted) {
  const characters = Array.from(data.passages[question.passage]);
  const flags = Object.entries(question.flags);
  const reasons = flags.map(([probe, spans]) => {
    const chose = listed(spans.map(([start, end]) => characters.slice(start, end).join("")));
    return make("li", {}, make("span", { class: "f1" }, probe), data.reasons[probe], make("small", {}, chose));
  });
  const said = question.flags[wanted] ?? flags.flatMap(([, spans]) => spans);
  const sides = [make("ul", { class: "reasons" }, ...reasons), markedPassage(characters, goldSpans(question), said)];
  return make("article", {}, ...heading(question), make("div", { class: flags.length ? "sides" : "" }, ...sides));
}

const form = document.getElementById("filters");
const show = questionList((question) => card(question, form.elements.probe.value));

function filter() {
  const wanted = form.elements.probe.value;
  const found = searcher(form.elements.search.value, data.passages);
  const flagged = ({ flags }) => ({ any: Object.keys(flags).length, none: !Object.keys(flags).length })[wanted] ?? flags[wanted];
  show(data.questions.filter((question) => flagged(question) && found(question)), data.questions.length);
}

form.addEventListener("input", filter);
form.addEventListener("submit", (event) => event.preventDefault());
filter();
