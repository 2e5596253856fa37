// Users' text reaches the page through append() and value alone, which never parse it as markup.
const data = JSON.parse(document.getElementById("data").textContent);
const $ = (id) => document.getElementById(id);
const blank = () => ({ place: null, text: "", anaphor: null, answers: [], unplaced: [] });

// A draft is the question in the editor. Its `place` is in the passage's list, or null for a new one.
const work = { at: 0, sheets: data.passages.map(({ questions }) => ({ questions, draft: blank(), saved: true })) };
let selected = null;
const passage = () => data.passages[work.at];
const sheet = () => work.sheets[work.at];
const isDone = (question) => answerTexts(passage(), question).length > 0;

function make(tag, attributes, ...children) {
  const node = Object.assign(document.createElement(tag), attributes);
  node.append(...children);
  return node;
}

function guarded(useStorage) {
  try {
    useStorage();
  } catch {
    $("trouble").hidden = false;
  }
}

const stored = ({ key }) => JSON.parse(localStorage.getItem(`corefqa-${key}`));
const put = ({ key }, value) => guarded(() => localStorage.setItem(`corefqa-${key}`, JSON.stringify(value)));
const load = () => guarded(() => (work.sheets = work.sheets.map((own, index) => stored(data.passages[index]) ?? own)));
const store = () => put(passage(), sheet());
const allSaved = () => work.sheets.every(({ saved }) => saved);

function isUnkept({ questions, draft }) {
  const content = ({ text, anaphor, answers, unplaced }) => JSON.stringify([text.trim(), anaphor, answers, unplaced]);
  return content(draft) !== content(questions[draft.place] ?? blank());
}

const mayDropDraft = () => !isUnkept(sheet()) || confirm("Drop what is in the editor? It has not been kept.");

function change(action) {
  action(sheet());
  if (data.blind && sheet().draft.place === null) {
    const place = sheet().questions.findIndex((question) => !isDone(question));
    if (place >= 0) edit(place);
  }
  store();
  draw();
}

function edit(place) {
  sheet().draft = { ...structuredClone(sheet().questions[place]), place };
}

function drawPassage() {
  const { draft } = sheet();
  const characters = Array.from(passage().text);
  const layers = { pronoun: passage().pronouns, entity: passage().entities, anaphor: draft.anaphor ? [draft.anaphor] : [], answer: draft.answers };
  const cuts = [...new Set([0, characters.length, ...Object.values(layers).flat(2)])].sort((a, b) => a - b);
  const pieces = cuts.slice(1).map((end, index) => {
    const span = [cuts[index], end];
    const className = Object.keys(layers).filter((name) => overlapping(layers[name], span).length).join(" ");
    return make("span", { className }, characters.slice(...span).join(""));
  });
  $("passage").replaceChildren(...pieces);
  selected = null;
}

function drawEditor() {
  const { draft } = sheet();
  const verdicts = data.blind ? {} : judge(passage(), draft);
  for (const item of document.querySelectorAll("#rules li")) {
    item.className = { true: "broken", false: "met" }[verdicts[item.dataset.rule]] ?? "";
  }
  const verb = data.blind ? "Keep answer" : draft.place === null ? "Add question" : "Keep changes";
  $("keep").textContent = verb + (Object.values(verdicts).includes(true) ? " anyway" : "");
  // A question from another file may lack its referring expression, and can still be corrected.
  $("keep").disabled = !isDone(draft) || (draft.place === null && (data.blind || !draft.anaphor)) || !(data.blind || draft.text.trim());
  $("set-anaphor").disabled = !selected;
  $("add-answer").disabled = !selected || (data.blind && draft.place === null);
}

function drawChips() {
  const { draft } = sheet();
  const chip = (text, remove) => make("button", { type: "button", title: "Remove", onclick: () => change(remove) }, text);
  $("anaphor").replaceChildren(...(draft.anaphor ? [chip(textOf(passage(), draft.anaphor), () => (draft.anaphor = null))] : []));
  $("answers").replaceChildren(
    ...draft.answers.map((span, index) => chip(textOf(passage(), span), () => draft.answers.splice(index, 1))),
    ...draft.unplaced.map((text, index) => chip(`${text} (not in the passage)`, () => draft.unplaced.splice(index, 1))),
  );
}

function remove(place) {
  const { questions, draft } = sheet();
  questions.splice(place, 1);
  if (draft.place === place) sheet().draft = blank();
  if (draft.place > place) draft.place -= 1;
  sheet().saved = false;
}

function listItem(question, place) {
  const about = question.anaphor ? `${textOf(passage(), question.anaphor)} → ` : "";
  const faulty = !data.blind && Object.values(judge(passage(), question)).includes(true);
  const open = () => mayDropDraft() && change(() => edit(place));
  const drop = () => confirm(`Delete “${question.text}”?`) && change(() => remove(place));
  return make(
    "li", { className: sheet().draft.place === place ? "current" : "" },
    question.text,
    make("small", {}, about + (answerTexts(passage(), question).join("; ") || "not answered")),
    ...(faulty ? [make("small", { className: "fault" }, "breaks the guideline")] : []),
    make("button", { onclick: open }, data.blind ? "Answer" : "Edit"),
    ...(data.blind ? [] : [make("button", { onclick: drop }, "Delete")]),
  );
}

function draw() {
  const counted = work.sheets.map(({ questions }) => questions.filter((question) => !data.blind || question.answers.length).length);
  const all = work.sheets.flatMap(({ questions }) => questions).length;
  const total = data.blind ? `${counted.reduce((a, b) => a + b)} of ${all} answered` : `${all} question${all === 1 ? "" : "s"}`;
  $("progress").textContent = total + (allSaved() ? "" : ", with changes not yet in a saved file");
  const label = ({ title, text }, index) => `${index + 1}. ${title || Array.from(text).slice(0, 50).join("")} (${counted[index]})`;
  $("chooser").replaceChildren(...data.passages.map((each, index) => new Option(label(each, index), index, false, index === work.at)));
  $("previous").disabled = work.at === 0;
  $("next").disabled = work.at === data.passages.length - 1;
  $("question").value = sheet().draft.text;
  $("written").replaceChildren(...sheet().questions.map(listItem));
  drawPassage();
  drawChips();
  drawEditor();
}

// The browser counts UTF-16 units within nodes, and the file counts code points within the passage.
function offsetOf(node, offset) {
  const before = document.createRange();
  before.selectNodeContents($("passage"));
  const side = before.comparePoint(node, offset);
  if (side <= 0) before.setEnd(...(side ? [$("passage"), 0] : [node, offset]));
  return Array.from(before.toString()).length;
}

function readSelection() {
  const selection = getSelection();
  selected = null;
  if (!selection.isCollapsed && selection.containsNode($("passage"), true)) {
    const range = selection.getRangeAt(0);
    const characters = Array.from(passage().text);
    let [start, end] = [offsetOf(range.startContainer, range.startOffset), offsetOf(range.endContainer, range.endOffset)];
    while (start < end && !characters[start].trim()) start += 1;
    while (start < end && !characters[end - 1].trim()) end -= 1;
    // A drag often stops a letter short.
    const cuts = (at) => /^[\p{Script=Latin}\p{N}]{2}$/u.test(characters.slice(Math.max(at - 1, 0), at + 1).join(""));
    while (start < end && cuts(start)) start -= 1;
    while (start < end && cuts(end)) end += 1;
    if (start < end) selected = [start, end];
  }
  drawEditor();
}

function keep(current) {
  const { place, ...question } = current.draft;
  if (!data.blind) question.text = question.text.trim();
  // Random, so that two pages of one writer never give the same id.
  question.id ??= `${data.prefix}-${Array.from(crypto.getRandomValues(new Uint8Array(6)), (n) => n.toString(16).padStart(2, "0")).join("")}`;
  current.questions[place ?? current.questions.length] = question;
  current.draft = blank();
  current.saved = false;
}

function asFile() {
  const articles = data.passages.map((each, index) => {
    const qas = work.sheets[index].questions
      .map(({ id, text, anaphor, answers, unplaced }) => ({
        id,
        question: text.toWellFormed(),
        // An empty list would say that the question has no answer.
        answers: answers.length + unplaced.length === 0 ? undefined : [
          ...answers.map((span) => ({ text: textOf(each, span), answer_start: span[0] })),
          ...unplaced.map((absent) => ({ text: absent, answer_start: -1 })),
        ],
        ...(anaphor && { anaphor: { text: textOf(each, anaphor), start: anaphor[0] } }),
      }));
    return { title: each.title, paragraphs: [{ context: each.text, qas }] };
  });
  return { annotator: data.annotator, blind: data.blind, answer_mode: "parts", data: articles };
}

function save() {
  const unkept = work.sheets.flatMap((each, index) => (isUnkept(each) ? [index + 1] : []));
  if (unkept.length && !confirm(`What is still in the editor (passage ${unkept.join(", ")}) will not be in the file. Save anyway?`)) return;
  const href = URL.createObjectURL(new Blob([JSON.stringify(asFile(), null, 1)], { type: "application/json" }));
  make("a", { href, download: `${data.prefix}-${data.blind ? "answers" : "questions"}.json` }).click();
  work.sheets.forEach((each, index) => each.saved || put(data.passages[index], Object.assign(each, { saved: true })));
  draw();
}

function addAnswer({ draft }) {
  draft.answers = [...draft.answers.filter((span) => !overlapping([span], selected).length), selected].sort((a, b) => a[0] - b[0]);
}

function goTo(index) {
  change(() => (work.at = index));
  put(data, index);
  $("passage").scrollTop = 0;
}

document.addEventListener("selectionchange", readSelection);
$("passage").onclick = ({ target }) => getSelection().isCollapsed && target.className && getSelection().selectAllChildren(target);
// A drag that starts inside a selection would otherwise move that text, and select nothing.
$("passage").onmousedown = ({ shiftKey, detail }) => shiftKey || detail > 1 || getSelection().removeAllRanges();
// Pressing a button would otherwise clear the selection that it is about to use.
$("set-anaphor").onmousedown = $("add-answer").onmousedown = (event) => event.preventDefault();
$("set-anaphor").onclick = () => change(({ draft }) => (draft.anaphor = selected));
$("add-answer").onclick = () => change(addAnswer);
$("question").oninput = () => {
  sheet().draft.text = $("question").value;
  store();
  drawEditor();
};
$("editor").onsubmit = (event) => {
  event.preventDefault();
  change(keep);
};
$("cancel").onclick = () => mayDropDraft() && change((current) => (current.draft = blank()));
$("chooser").onchange = () => goTo(Number($("chooser").value));
$("previous").onclick = () => goTo(work.at - 1);
$("next").onclick = () => goTo(work.at + 1);
$("save").onclick = save;
// Another tab with this page would otherwise overwrite what this one stored.
addEventListener("storage", ({ key }) => key?.startsWith("corefqa-") && (load(), draw()));
addEventListener("beforeunload", (event) => !$("trouble").hidden && (!allSaved() || work.sheets.some(isUnkept)) && event.preventDefault());

load();
guarded(() => (work.at = stored(data) ?? 0));
change(() => {});
