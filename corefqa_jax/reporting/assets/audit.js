const fields = document.getElementById("filters").elements;

function reasonItem(question, characters, probe) {
  const held = question.matched[probe] ?? [];
  const parts = new Set(question.gold.map(([text]) => text.toLowerCase())).size;
  const partly = data.parts && held.length < parts && `holds only ${held.length} of the answer's ${parts} parts`;
  const reason = partly ? data.reasons[probe].replace("holds an answer", partly) : data.reasons[probe];
  const cut = held.length && !held.some(Boolean) ? ", but only as the start of a longer word, which the paper's test counts" : "";
  const chose = question.flags[probe].map((place) => [characters.slice(...place).join(""), place]);
  return make("li", {}, make("span", { class: "f1" }, probe), reason + cut, make("small", {}, ...listed(chose)));
}

function card(question) {
  const characters = Array.from(data.passages[question.passage]);
  const probes = Object.keys(question.flags);
  const shown = probes.includes(fields.probe.value) ? [fields.probe.value] : probes;
  // A gold offset names one place, and the probe may have found the same words at another.
  const gold = [...placesIn(question.gold), ...shown.flatMap((probe) => question.matched[probe] ?? []).filter(Boolean)];
  const said = shown.flatMap((probe) => question.flags[probe]);
  const reasons = make("ul", { class: "reasons" }, ...probes.map((probe) => reasonItem(question, characters, probe)));
  const sides = make("div", { class: probes.length ? "sides" : "" }, reasons, markedPassage(characters, { gold, said }, [...gold, ...said]));
  return make("article", { tabindex: -1 }, ...heading(question), sides);
}

function filter() {
  const wanted = fields.probe.value;
  const flagged = ({ flags }) => ({ any: Object.keys(flags).length, none: !Object.keys(flags).length })[wanted] ?? flags[wanted];
  const hits = data.questions.filter(searcher(fields.search.value, data.passages));
  return { items: hits.filter(flagged), hits: hits.length, total: data.questions.length };
}

browse(card, filter);
