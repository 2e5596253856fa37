// Questions with their passages, for the report and the audit.
// Users' text reaches the page through append() alone, which never parses it as markup.
"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const PAGE_SIZE = 15;

function make(tag, attributes, ...children) {
  const drawn = ["svg", "line", "text", "polyline", "circle"].includes(tag);
  const node = drawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// What the search box holds, as a pattern that takes any kind of quotation mark, dash or space for any other,
// and a Latin letter with any accent or none.
let sought = null;
const bare = (letter) => letter.normalize("NFD")[0].toLowerCase();
const ACCENTED = Map.groupBy(Array.from({ length: 0x1f00 - 0xc0 }, (_, index) => String.fromCodePoint(0xc0 + index)), bare);

function patternOf(typed) {
  const kinds = [/['‘’ʼ]/, /["“”„]/, /[-‐‑–—]/];
  function sourceOf(character) {
    const letter = bare(character);
    if (/[a-z]/.test(letter)) return `[${letter}${ACCENTED.get(letter)?.join("") ?? ""}]\\p{M}*`;
    return kinds.find((kind) => kind.test(character))?.source ?? character.replace(/[\\^$.*+?()[\]{}|]/, "\\$&");
  }
  const words = typed.normalize().split(/\s+/).filter(Boolean).map((word) => Array.from(word, sourceOf).join(""));
  return words.length ? new RegExp(words.join("\\s+"), "giu") : null;
}

// Offsets count code points, as Python's do, and JavaScript's strings do not.
function hitsIn(text) {
  let [units, points] = [0, 0];
  const pointAt = (index) => ((points += Array.from(text.slice(units, index)).length), (units = index), points);
  return Array.from(sought ? text.matchAll(sought) : [], ({ index, 0: hit }) => [pointAt(index), pointAt(index + hit.length)]);
}

function marked(characters, gold, said) {
  const hits = hitsIn(characters.join(""));
  const cuts = [...new Set([0, characters.length, ...gold.flat(), ...said.flat(), ...hits.flat()])].sort((a, b) => a - b);
  return cuts.slice(1).map((end, index) => {
    const start = cuts[index];
    const covers = (spans) => spans.some(([from, to]) => from <= start && end <= to);
    const classes = [covers(gold) && "gold", covers(said) && "said", covers(hits) && "hit"].filter(Boolean).join(" ");
    const text = characters.slice(start, end).join("");
    return classes ? make("mark", { class: classes }, text) : text;
  });
}

const markedPassage = (characters, gold, said) => make("div", { class: "passage", tabindex: 0 }, ...marked(characters, gold, said));
const highlighted = (text) => marked(Array.from(text), [], []);

const listed = (texts) => texts.map((text) => `“${text}”`).join(", ") || "no answer";

const goldSpans = ({ gold }) => gold.filter(([, at]) => at !== null).map(([text, at]) => [at, at + Array.from(text).length]);

function heading(question) {
  const golds = listed(question.gold.map(([text]) => text));
  const absent = goldSpans(question).length < question.gold.length ? " (not in the passage)" : "";
  return [make("h3", {}, ...highlighted(question.text)), make("div", {}, "Gold: ", ...highlighted(golds), absent), make("small", {}, "id ", ...highlighted(question.id))];
}

function searcher(typed, passages) {
  sought = patternOf(typed);
  const holds = (text) => !sought || text.search(sought) >= 0;
  const inPassage = passages.map(holds);
  return (question) => inPassage[question.passage] || [question.text, question.id, ...question.gold.map(([text]) => text)].some(holds);
}

// Returns a function that shows some items, a page of cards at a time.
function questionList(card) {
  const [list, more, count] = ["questions", "more", "count"].map((id) => document.getElementById(id));
  let waiting = [];

  function showMore() {
    const cards = waiting.splice(0, PAGE_SIZE).map(card);
    list.append(...cards);
    more.hidden = !waiting.length;
    for (const passage of cards.flatMap((each) => [...each.querySelectorAll(".passage")])) {
      passage.scrollTop = ((passage.querySelector(".hit") ?? passage.querySelector(".said") ?? passage.querySelector(".gold"))?.offsetTop ?? 0) - 80;
    }
    return cards[0];
  }

  more.addEventListener("click", () => showMore().focus());
  return (items, hits, total) => {
    waiting = items;
    const [shown, all, hidden] = [items.length, total, hits - items.length].map((number) => number.toLocaleString("en"));
    count.textContent = `${shown} of ${all} questions.` + (sought && hits > items.length ? ` The filters hide ${hidden} more that match the search.` : "");
    list.replaceChildren();
    showMore();
  };
}

// The filters are kept in the history entry. A browser's own restoring comes after this script, and tells it nothing.
function followFilters(form, filter, changed = () => {}) {
  let inForce = ""; // The filters that the list was made with. Making it again would undo "Show more".
  const values = () => Object.fromEntries(new FormData(form));
  const remember = () => history.replaceState(values(), "");

  function list() {
    filter();
    inForce = JSON.stringify(values());
  }

  function restore() {
    for (const [name, value] of Object.entries(history.state ?? {})) {
      const field = form.elements[name];
      if (field && (!field.options || [...field.options].some((option) => option.value === value))) field.value = value;
      changed(field);
    }
    if (inForce !== JSON.stringify(values())) list();
    remember(); // A link within the page starts an entry that has none.
  }

  form.addEventListener("input", ({ target }) => {
    changed(target);
    list();
    remember();
  });
  form.addEventListener("submit", (event) => event.preventDefault());
  addEventListener("popstate", restore);
  restore();
}
