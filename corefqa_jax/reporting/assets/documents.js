// A document's gold and predicted clusters. A mention is [start, end, its cluster's number].
const STRETCH = 400; // The least number of characters in a row, so that the two sides stay level.

// Mentions nest and may cross, so they get brackets and not an element each.
function bracketed(characters, [from, to], own, others) {
  const mentions = own.filter(([start]) => from <= start && start < to).sort((a, b) => a[0] - b[0] || b[1] - a[1]);
  const differing = mentions.filter((mention) => !others.has(String(mention))).map(([start, end]) => [start, end]);
  const bracket = ([, , number], ...text) => make("b", { class: `series-${number % 6}` }, ...text);
  const cuts = [...new Set([from, to, ...mentions.flatMap(([start, end]) => [start, end])])].sort((a, b) => a - b);
  return cuts.slice(1).flatMap((end, index) => [
    ...mentions.filter((each) => each[0] === cuts[index]).map((each) => bracket(each, "[")),
    ...marked(characters, { differs: differing }, [cuts[index], end]),
    ...mentions.filter((each) => each[1] === end).reverse().map((each) => bracket(each, "]", make("sub", {}, each[2] + 1))),
  ]);
}

function showDocument({ text, sides }) {
  const characters = Array.from(text);
  const held = sides.map((mentions) => new Set(mentions.map(String)));
  const cuts = [0];
  for (const [, end] of placesOf(/[.!?。]["”’]?\s+|\n\s*/g, text)) {
    if (end - cuts.at(-1) >= STRETCH && end < characters.length && !sides.flat().some((each) => each[0] < end && end < each[1])) cuts.push(end);
  }
  const side = (stretch) => (name, at) =>
    make("div", {}, make("small", {}, name), make("div", { class: "passage" }, ...bracketed(characters, stretch, sides[at], held[1 - at])));
  const rows = cuts.map((from, index) => ["gold", "predicted"].map(side([from, cuts[index + 1] ?? characters.length])));
  document.getElementById("stretches").replaceChildren(...rows.map((row) => make("div", { class: "sides" }, ...row)));
}

function startDocuments() {
  const chooser = document.getElementById("document");
  const all = data.corpora.flatMap(({ documents }) => documents);
  chooser.append(...data.corpora.map(({ name, documents }) => make("optgroup", { label: name }, ...documents.map(({ id }) => new Option(`${id} (${name})`)))));
  // As the answers' filters are, the choice is kept in the history entry.
  function show(index) {
    chooser.selectedIndex = index;
    history.replaceState({ ...history.state, document: index }, "");
    showDocument(all[index]);
  }
  const restore = () => show(all[history.state?.document] ? history.state.document : chooser.selectedIndex);
  chooser.addEventListener("change", () => show(chooser.selectedIndex));
  if (!all.length) return;
  addEventListener("popstate", restore);
  restore();
}

startDocuments();
