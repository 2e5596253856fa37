// A person's work: the page's file, and over it the changes that this browser has kept.
//
// A change is a question's latest state, or null for a deleted one. It gives way only to a file that was
// saved after it had been downloaded. So a page made from an older file loses nothing, and one from a newer file, which
// may have been edited elsewhere, is not overruled.
const blank = () => ({ name: null, text: "", anaphor: null, answers: [], unplaced: [] });
const unanswered = (question) => ({ ...question, answers: [], unplaced: [] });
const isDone = ({ answers, unplaced }) => answers.length + unplaced.length > 0;

// A blind answer belongs to an exact wording, and so is not carried over to a question that has since changed.
const ID = "id ";
const nameOf = (question) => (data.blind ? `“${question.text}”` : ID + question.id);

function guarded(useStorage) {
  try {
    return useStorage();
  } catch {
    document.getElementById("trouble").hidden = false;
  }
}

// A busy Chromium can run a local file before its main process knows that the file is open. Storage that is used at that
// moment looks empty, and keeps nothing, until the next reload. Reading the cookies waits for the main process.
guarded(() => document.cookie);

const stored = (key) => guarded(() => JSON.parse(localStorage.getItem(`corefqa-${key}`)));
const put = (key, value) => guarded(() => localStorage.setItem(`corefqa-${key}`, JSON.stringify(value)));

// The first release kept each passage's whole list of questions.
function fromFirstRelease(passage) {
  const { questions, draft } = stored(passage.first_release_key) ?? {};
  if (!questions) return null;
  const named = [...passage.questions.map((each) => [nameOf(each), null]), ...questions.map((each) => [nameOf(each), each])];
  const changes = Object.fromEntries(named.map(([name, question]) => [name, { question, state: "changed" }]));
  const { place, ...rest } = draft;
  return { changes, draft: { ...rest, name: place === null ? null : nameOf(questions[place]) } };
}

// A change's `state` is "changed", then "downloaded", and "checked" once it has been seen in a file.
// `filed` is the time of the first file that held it.
class Sheet {
  changes = {};
  draft = blank();

  constructor(passage) {
    this.passage = passage;
    this.load();
  }

  load() {
    Object.assign(this, stored(this.passage.key) ?? fromFirstRelease(this.passage));
    if (!data.blind) return;
    // Earlier pages left case and punctuation out of these names.
    this.changes = Object.fromEntries(Object.values(this.changes).map((change) => [nameOf(change.question), change]));
    this.draft.name &&= nameOf(this.draft);
  }

  store() {
    put(this.passage.key, { changes: this.changes, draft: this.draft });
  }

  get current() {
    const isOnPage = (name) => !data.blind || this.passage.questions.some((each) => nameOf(each) === name);
    return Object.entries(this.changes).filter(([name, { filed }]) => isOnPage(name) && !(filed <= data.saved_at));
  }

  get questions() {
    const changed = new Map(this.current.map(([name, { question }]) => [name, question]));
    const given = this.passage.questions.map((each) => {
      if (!changed.has(nameOf(each))) return each;
      return data.blind ? { ...changed.get(nameOf(each)), id: each.id, text: each.text } : changed.get(nameOf(each));
    });
    for (const each of this.passage.questions) changed.delete(nameOf(each));
    return [...given, ...changed.values()].filter(Boolean);
  }

  // The ids of deleted questions, or of those whose answers were withdrawn.
  get removed() {
    if (data.blind) return this.questions.filter((each) => !isDone(each) && nameOf(each) in this.changes).map(({ id }) => id);
    return Object.keys(this.changes).filter((name) => !this.changes[name].question).map((name) => name.slice(ID.length));
  }

  get edited() {
    return this.questions.find((each) => nameOf(each) === this.draft.name);
  }

  get hasUnkeptDraft() {
    if (data.blind && !isDone(this.draft)) return false;
    const content = ({ text, anaphor, answers, unplaced }) => JSON.stringify([data.blind || text.trim(), anaphor, answers, unplaced]);
    return content(this.draft) !== content(this.edited ?? blank());
  }

  set(name, question) {
    this.changes[name] = { question, state: "changed" };
    if (this.draft.name === name) this.clear();
  }

  // A blind page stays on its question, since the next selection is meant for that one.
  clear() {
    this.draft = data.blind ? unanswered(this.draft) : blank();
  }

  edit(question) {
    this.draft = { ...structuredClone(question), name: nameOf(question) };
  }

  keep() {
    const { name, ...question } = this.draft;
    if (!data.blind) question.text = question.text.trim();
    // Random, so that two pages of one writer never give the same id.
    question.id ??= `${data.prefix}-${Array.from(crypto.getRandomValues(new Uint8Array(6)), (n) => n.toString(16).padStart(2, "0")).join("")}`;
    if (this.hasUnkeptDraft) this.set(nameOf(question), question);
    this.draft = blank();
  }

  advance(from, state, filed) {
    for (const [, change] of this.current) if (from.includes(change.state)) Object.assign(change, { state, filed: change.filed ?? filed });
    this.store();
  }

  asArticle() {
    const qas = this.questions.map(({ id, text, anaphor, answers, unplaced }) => ({
      id,
      question: text.toWellFormed(),
      // An empty list would say that the question has no answer.
      answers: answers.length + unplaced.length === 0 ? undefined : [
        ...answers.map((span) => ({ text: textOf(this.passage, span), answer_start: span[0] })),
        ...unplaced.map((absent) => ({ text: absent, answer_start: -1 })),
      ],
      ...(anaphor && { anaphor: { text: textOf(this.passage, anaphor), start: anaphor[0] } }),
    }));
    return { title: this.passage.title, paragraphs: [{ context: this.passage.text, qas }] };
  }
}
