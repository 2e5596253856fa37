// Questions with their passages, for the report and the audit.
// Users' text reaches the page through append() alone, which never parses it as markup.
"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const PAGE_SIZE = 15;

function make(tag, attributes, ...children) {
  const drawn = ["svg", "line", "text", "polyline"].includes(tag);
  const node = drawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// Offsets count code points, as Python's do, and JavaScript's strings do not.
function markedPassage(characters, gold, said) {
  const cuts = [...new Set([0, characters.length, ...gold.flat(), ...said.flat()])].sort((a, b) => a - b);
  const pieces = cuts.slice(1).map((end, index) => {
    const start = cuts[index];
    const covers = (spans) => spans.some(([from, to]) => from <= start && end <= to);
    const classes = [covers(gold) && "gold", covers(said) && "said"].filter(Boolean).join(" ");
    const text = characters.slice(start, end).join("");
    return classes ? make("mark", { class: classes }, text) : text;
  });
  return make("div", { class: "passage", tabindex: 0 }, ...pieces);
}

const listed = (texts) => texts.map((text) => `“${text}”`).join(", ") || "no answer";

const goldSpans = ({ gold }) => gold.filter(([, at]) => at !== null).map(([text, at]) => [at, at + Array.from(text).length]);

function heading(question) {
  const golds = listed(question.gold.map(([text]) => text));
  const absent = goldSpans(question).length < question.gold.length ? " (not in the passage)" : "";
  return [make("h3", {}, question.text), make("div", {}, `Gold: ${golds}${absent}`), make("small", {}, `id ${question.id}`)];
}

function searcher(typed, passages) {
  const holds = (text) => text.toLowerCase().includes(typed.trim().toLowerCase());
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
      passage.scrollTop = ((passage.querySelector(".said") ?? passage.querySelector(".gold"))?.offsetTop ?? 0) - 80;
    }
  }

  more.addEventListener("click", showMore);
  return (items, total) => {
    waiting = items;
    count.textContent = `${items.length.toLocaleString("en")} of ${total.toLocaleString("en")} questions.`;
    list.replaceChildren();
    showMore();
  };
}
