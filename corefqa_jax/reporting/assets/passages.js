// Questions with their passages, for the report and the audit.
// Users' text reaches the page through append() alone, which never parses it as markup.
"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const PAGE_SIZE = 15;
const CONTEXT = 120; // The least number of characters that are shown on each side of a mark.

function make(tag, attributes, ...children) {
  const drawn = ["svg", "line", "text", "polyline", "circle"].includes(tag);
  const node = drawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// Offsets count code points, as Python's do, and JavaScript's strings do not.
function placesOf(pattern, text) {
  let [units, points] = [0, 0];
  const pointAt = (index) => ((points += Array.from(text.slice(units, index)).length), (units = index), points);
  return Array.from(pattern ? text.matchAll(pattern) : [], ({ index, 0: found }) => [pointAt(index), pointAt(index + found.length)]);
}

// MultiRC numbers its sentences in HTML. That alone is set as it was meant, and any other tag is a user's text.
function numbering(text) {
  if (!/<b>Sent \d+: <\/b>/.test(text)) return {};
  const patterns = { tag: /<b>(?=Sent \d+: <\/b>)|(?<=<b>Sent \d+: )<\/b>|<br>/g, number: /(?<=<b>)Sent \d+: (?=<\/b>)/g, break: /(?<=<br)>/g };
  return Object.fromEntries(Object.entries(patterns).map(([name, pattern]) => [name, placesOf(pattern, text)]));
}

// `layers` has the spans of each class.
function marked(characters, layers, [from, to] = [0, characters.length]) {
  const within = Object.values(layers).flat(2).filter((at) => from < at && at < to);
  const cuts = [...new Set([from, to, ...within])].sort((a, b) => a - b);
  return cuts.slice(1).flatMap((end, index) => {
    const classes = Object.keys(layers).filter((name) => layers[name].some((span) => span[0] <= cuts[index] && end <= span[1]));
    const text = characters.slice(cuts[index], end).join("");
    const isMark = classes.some((name) => ["gold", "said", "hit"].includes(name));
    const piece = classes.length ? make(isMark ? "mark" : "span", { class: classes.join(" ") }, text) : text;
    return classes.includes("break") ? [piece, make("br", {})] : piece;
  });
}

const ownLayers = (text) => ({ hit: placesOf(sought, text), ...numbering(text) });
const highlighted = (text) => marked(Array.from(text), ownLayers(text));

// The long stretches that are far from all these spans.
function farFrom(characters, spans) {
  // Just after the nearest end of a sentence, or else of a word.
  function edge(at, step) {
    const outwards = Array.from({ length: CONTEXT }, (_, n) => at + step * n);
    const first = (pattern) => outwards.find((place) => pattern.test(characters[place] ?? "."));
    return (first(/[.!?。\n]/) ?? first(/\s/) ?? at) + 1;
  }
  const near = spans.map(([start, end]) => [edge(start - CONTEXT, -1), edge(end + CONTEXT, 1)]).sort((a, b) => a[0] - b[0]);
  let reached = 0;
  return [...near, [characters.length, 0]].flatMap(([start, end]) => {
    const gap = [reached, start];
    reached = Math.max(reached, end);
    return gap[1] - gap[0] > CONTEXT ? [gap] : [];
  });
}

// Marks may be pages apart. So that all are in sight, what lies between them is folded until it is asked for.
function markedPassage(characters, marks, inSight) {
  const layers = { ...marks, ...ownLayers(characters.join("")) };
  const spans = [...inSight, ...layers.hit.slice(0, 1)];
  const passage = make("div", { class: "passage", tabindex: -1 });
  let at = 0;
  for (const gap of farFrom(characters, spans.length ? spans : [[0, CONTEXT]])) {
    const fold = make("button", { type: "button", class: "fold", "aria-label": "Show the text that is left out here" }, "…");
    fold.addEventListener("click", () => (fold.replaceWith(...marked(characters, layers, gap)), passage.focus({ preventScroll: true })));
    passage.append(...marked(characters, layers, [at, gap[0]]), fold);
    at = gap[1];
  }
  passage.append(...marked(characters, layers, [at, characters.length]));
  return passage;
}

// An answer is a list of [text, place], where a text that the passage lacks has no place.
const placesIn = (answer) => answer.map(([, place]) => place).filter(Boolean);
const listed = (answer) => highlighted(answer.map(([text, place]) => `“${text}”${place ? "" : " (not in the passage)"}`).join(", ") || "no answer");

function heading(question) {
  return [make("h3", {}, ...highlighted(question.text)), make("div", {}, "Gold: ", ...listed(question.gold)), make("small", {}, "id ", ...highlighted(question.id))];
}

// Lists the cards of what `filter` finds, a page at a time. It returns the `items`, how many `hits` the search has, and the `total`.
// The filters and the list's length are kept in the history entry. A browser's own restoring comes after this script, and tells it nothing.
function browse(card, filter, changed = () => {}) {
  const [form, list, more, count] = ["filters", "questions", "more", "count"].map((id) => document.getElementById(id));
  let items = [];
  let inForce = ""; // The filters that the list was made with. Making it again would lose the reader's place.
  const values = () => Object.fromEntries(new FormData(form));
  const remember = () => history.replaceState({ ...history.state, filters: values(), length: list.children.length }, "");

  function showUpTo(length) {
    const cards = items.slice(list.children.length, length).map(card);
    list.append(...cards);
    more.hidden = list.children.length === items.length;
    remember();
    return cards[0];
  }

  function search() {
    const found = filter();
    [items, inForce] = [found.items, JSON.stringify(values())];
    const [shown, all, hidden] = [items.length, found.total, found.hits - items.length].map((number) => number.toLocaleString("en"));
    count.textContent = `${shown} of ${all} questions.` + (sought && found.hits > items.length ? ` The filters hide ${hidden} more that match the search.` : "");
    list.replaceChildren();
  }

  // A link within the page starts an entry that has no state.
  function restore() {
    const { filters = {}, length = 0 } = history.state ?? {};
    for (const [name, value] of Object.entries(filters)) {
      const field = form.elements[name];
      if (field && (!field.options || [...field.options].some((option) => option.value === value))) field.value = value;
      changed(field);
    }
    if (inForce !== JSON.stringify(values())) search();
    showUpTo(Math.max(length, PAGE_SIZE));
  }

  form.addEventListener("input", ({ target }) => {
    changed(target);
    search();
    showUpTo(PAGE_SIZE);
  });
  form.addEventListener("submit", (event) => event.preventDefault());
  more.addEventListener("click", () => showUpTo(list.children.length + PAGE_SIZE).focus());
  addEventListener("popstate", restore);
  restore();
}
