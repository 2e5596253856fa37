// Users' text reaches the page through append() and value alone, which never parse it as markup.
const $ = (id) => document.getElementById(id);
const sheets = data.passages.map((each) => new Sheet(each));
const FILE = `${data.prefix}-${data.blind ? "answers" : "questions"}.json`;
let at = stored(data.key) ?? 0;
const passage = () => data.passages[at];
const sheet = () => sheets[at];
const hasChanges = (...states) => sheets.some(({ current }) => current.some(([, change]) => states.includes(change.state)));
const mayDropDraft = () => !sheet().hasUnkeptDraft || confirm("Drop what is in the editor? It has not been kept.");

function make(tag, attributes, ...children) {
  const node = Object.assign(document.createElement(tag), attributes);
  node.append(...children);
  return node;
}

// What had the keyboard may have been redrawn or disabled, so `focus` says what gets it.
function change(action, focus = "passage") {
  action(sheet());
  const waiting = sheet().questions.find((question) => !isDone(question));
  if (data.blind && !sheet().edited) waiting ? sheet().edit(waiting) : (sheet().draft = blank());
  sheet().store();
  draw();
  if (focus) $(focus).focus({ preventScroll: true });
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
  $("selected").textContent = "";
}

function faultsOf(question, name) {
  const broken = Object.entries(judge(passage(), question)).filter(([, isBroken]) => isBroken);
  const isRepeat = (other) => nameOf(other) !== name && spaced(other.text) === spaced(question.text);
  const earlier = sheets.findIndex(({ questions }) => questions.some(isRepeat));
  const repeated = earlier < 0 ? [] : [["repeated", `A question on passage ${earlier + 1} already has this wording`]];
  return Object.fromEntries([...broken.map(([rule]) => [rule, data.faults[rule]]), ...repeated]);
}

function drawEditor() {
  const { draft, edited } = sheet();
  const [verdicts, faults] = data.blind ? [{}, {}] : [judge(passage(), draft), faultsOf(draft, draft.name)];
  for (const item of document.querySelectorAll("#rules li")) {
    const { rule } = item.dataset;
    item.className = rule in faults ? "broken" : verdicts[rule] === false ? "met" : "";
    const text = faults[rule] ?? data.rules[rule] ?? "";
    if (item.textContent !== text) item.textContent = text;
    item.hidden = !text;
  }
  const verb = data.blind ? "Keep answer" : edited ? "Keep changes" : "Add question";
  $("keep").textContent = verb + (Object.keys(faults).length ? " anyway" : "");
  // A question from another file may lack its referring expression, and can still be corrected.
  $("keep").disabled = !isDone(draft) || (!edited && (data.blind || !draft.anaphor)) || !(data.blind || draft.text.trim());
  $("set-anaphor").disabled = !selected;
  $("add-answer").disabled = !selected || (data.blind && !edited);
}

function drawChips() {
  const { draft } = sheet();
  const chip = (text, remove) => make("button", { type: "button", title: "Remove", ariaLabel: `Remove ${text}`, onclick: () => change(remove) }, text);
  $("anaphor").replaceChildren(...(draft.anaphor ? [chip(textOf(passage(), draft.anaphor), () => (draft.anaphor = null))] : []));
  $("answers").replaceChildren(
    ...draft.answers.map((span, index) => chip(textOf(passage(), span), () => draft.answers.splice(index, 1))),
    ...draft.unplaced.map((text, index) => chip(`${text} (not in the passage)`, () => draft.unplaced.splice(index, 1))),
  );
}

function open(question) {
  change((current) => current.edit(question), data.blind ? "passage" : "question");
  const mark = $("passage").querySelector(".answer");
  if (mark) $("passage").scrollTop += mark.getBoundingClientRect().top - $("passage").getBoundingClientRect().top - $("passage").clientHeight / 3;
  $("editor").scrollIntoView({ block: "nearest" });
}

function listItem(question) {
  const name = nameOf(question);
  const about = question.anaphor ? `${textOf(passage(), question.anaphor)} → ` : "";
  const faults = data.blind ? [] : Object.values(faultsOf(question, name));
  const button = (text, onclick) => make("button", { onclick, ariaLabel: `${text}: ${question.text}` }, text);
  const replace = (what, by) => () => confirm(`${what} “${question.text}”?`) && change((current) => current.set(name, by));
  const withdraw = button("Withdraw", replace("Withdraw your answer to", unanswered(question)));
  return make(
    "li", { className: sheet().draft.name === name ? "current" : "" },
    question.text,
    make("small", {}, about + (answerTexts(passage(), question).join("; ") || "not answered")),
    ...faults.map((fault) => make("small", { className: "fault" }, fault)),
    button(data.blind ? "Answer" : "Edit", () => mayDropDraft() && open(question)),
    ...(data.blind ? (isDone(question) ? [withdraw] : []) : [button("Delete", replace("Delete", null))]),
  );
}

// A page is not told whether a download succeeded. It can only read the file back.
function fileState() {
  if (hasChanges("changed")) return ", with changes not yet in a file";
  if (hasChanges("downloaded")) return `, all sent to your downloads as ${FILE}`;
  return hasChanges("checked") ? ", all in the file that you checked" : "";
}

function draw() {
  const counted = sheets.map(({ questions }) => questions.filter((question) => !data.blind || isDone(question)).length);
  const [done, all] = [counted.reduce((a, b) => a + b), sheets.flatMap(({ questions }) => questions).length];
  $("progress").textContent = (data.blind ? `${done} of ${all} answered` : `${all} question${all === 1 ? "" : "s"}`) + fileState();
  const label = ({ title, text }, index) => `${index + 1}. ${title || Array.from(text).slice(0, 50).join("")} (${counted[index]})`;
  $("chooser").replaceChildren(...data.passages.map((each, index) => new Option(label(each, index), index, false, index === at)));
  $("previous").disabled = at === 0;
  $("next").disabled = at === data.passages.length - 1;
  $("skip").disabled = done === all;
  $("advice").hidden = !hasChanges("changed") && hasChanges("downloaded", "checked");
  $("question").value = sheet().draft.text;
  $("written").replaceChildren(...sheet().questions.map(listItem));
  drawPassage();
  drawChips();
  drawEditor();
}

const articles = () => sheets.map((each) => each.asArticle());

function report(problem) {
  $("problem").textContent = problem;
  draw();
}

function save() {
  const unkept = sheets.flatMap((each, index) => (each.hasUnkeptDraft ? [index + 1] : []));
  if (unkept.length && !confirm(`What is still in the editor (passage ${unkept.join(", ")}) will not be in the file. Save anyway?`)) return;
  const saved_at = Math.max(Date.now(), data.saved_at + 1);
  // Without these, `check` could not tell what was taken back since an older save from what was done in another browser.
  const removed = [...new Set([...data.removed, ...sheets.flatMap((each) => each.removed)])];
  const file = { annotator: data.annotator, blind: data.blind, saved_at, removed, answer_mode: "parts", data: articles() };
  try {
    const href = URL.createObjectURL(new Blob([JSON.stringify(file, null, 1)], { type: "application/json" }));
    make("a", { href, download: FILE }).click();
  } catch (error) {
    return report(`The download failed (${error.message}). Your work is still on this page.`);
  }
  for (const each of sheets) each.advance(["changed"], "downloaded", saved_at);
  report("");
}

async function checkFile() {
  const [file] = $("saved-file").files;
  const held = await file.text().then(JSON.parse).catch(() => null);
  $("saved-file").value = "";
  if (JSON.stringify(held?.data) !== JSON.stringify(articles())) return report(`${file.name} is not your work as it is now. Save it again.`);
  for (const each of sheets) each.advance(["changed", "downloaded"], "checked", Math.max(held.saved_at ?? 0, data.saved_at + 1));
  report("");
  if (!hasChanges("checked")) $("progress").append(", all in the file that you checked");
}

function addAnswer({ draft }) {
  draft.answers = [...draft.answers.filter((span) => !overlapping([span], selected).length), selected].sort((a, b) => a[0] - b[0]);
}

function goTo(index, focus) {
  [anchor, reached] = [-1, -1];
  change(() => (at = index), focus);
  put(data.key, index);
  $("passage").scrollTop = 0;
}

// The first unanswered question after the one that is named, on any passage, and then from the start.
function goToUnanswered(after) {
  const all = sheets.flatMap((each, index) => each.questions.map((question) => ({ index, question })));
  const own = all.filter(({ index }) => index === at);
  const from = all.indexOf(own.find(({ question }) => nameOf(question) === after) ?? own.at(-1)) + 1;
  const next = [...all.slice(from), ...all.slice(0, from)].find(({ question }) => !isDone(question));
  if (!next) return;
  if (next.index !== at) goTo(next.index);
  if (!sheet().hasUnkeptDraft) open(next.question);
}

function keep() {
  const { name } = sheet().draft;
  change((current) => current.keep());
  if (data.blind) goToUnanswered(name);
}

function skip() {
  const { name } = sheet().draft;
  if (!mayDropDraft()) return;
  change((current) => (current.draft = blank()));
  goToUnanswered(name);
}

document.addEventListener("selectionchange", readSelection);
$("passage").onclick = ({ target }) => getSelection().isCollapsed && target.className && getSelection().selectAllChildren(target);
// A drag that starts inside a selection would otherwise move that text, and select nothing.
$("passage").onmousedown = ({ shiftKey, detail }) => shiftKey || detail > 1 || getSelection().removeAllRanges();
// Pressing a button would otherwise clear the selection that it is about to use.
$("set-anaphor").onmousedown = $("add-answer").onmousedown = (event) => event.preventDefault();
$("set-anaphor").onclick = () => change(({ draft }) => (draft.anaphor = selected));
$("add-answer").onclick = () => change(addAnswer);
$("passage").onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  moveSelection(event);
  const buttons = data.blind ? { a: $("add-answer"), n: $("skip") } : { a: $("add-answer"), r: $("set-anaphor") };
  buttons[event.key.toLowerCase()]?.click();
};
addEventListener("keydown", ({ key, ctrlKey, metaKey }) => key === "Enter" && (ctrlKey || metaKey) && $("keep").click());
$("question").oninput = () => {
  sheet().draft.text = $("question").value;
  sheet().store();
  drawEditor();
};
$("editor").onsubmit = (event) => {
  event.preventDefault();
  keep();
};
$("cancel").onclick = () => mayDropDraft() && change((current) => current.clear());
$("skip").onclick = skip;
$("chooser").onchange = () => goTo(Number($("chooser").value), "chooser");
$("previous").onclick = () => goTo(at - 1);
$("next").onclick = () => goTo(at + 1);
$("save").onclick = save;
$("check").onclick = () => $("saved-file").click();
$("saved-file").onchange = checkFile;
// Another tab with this page would otherwise overwrite what this one stored.
addEventListener("storage", ({ key }) => key?.startsWith("corefqa-") && (sheets.forEach((each) => each.load()), draw()));
addEventListener("beforeunload", (event) => {
  const isAtRisk = hasChanges("changed") || sheets.some((each) => each.hasUnkeptDraft);
  if (isAtRisk && !$("trouble").hidden) event.preventDefault();
});

change(() => {}, null);
