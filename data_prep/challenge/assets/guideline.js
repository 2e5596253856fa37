// The rules of guideline.py. Spans are [start, end), in code points.
const [PRONOUN, DESCRIPTION] = [0, 1];
const overlapping = (ranges, [start, end]) => ranges.filter((each) => each[0] < end && start < each[1]);
const wordsOf = (text) => text.match(/[\p{L}\p{N}]+/gu) ?? [];
const spaced = (text) => ` ${wordsOf(text.toLowerCase()).join(" ")} `;
const textOf = (passage, [start, end]) => Array.from(passage.text).slice(start, end).join("");
const answerTexts = (passage, question) => [...question.answers.map((span) => textOf(passage, span)), ...question.unplaced];

function kindOf(passage, span) {
  const kinds = overlapping(passage.words, span).map((word) => word[2]);
  return kinds.length ? Math.max(kinds.at(-1), kinds.some(Boolean) ? DESCRIPTION : PRONOUN) : DESCRIPTION;
}

function nameWords(answer) {
  const isName = (part) => /\p{Lu}/u.test(part.split(/ (?:of|in|from|at|the) /)[0].split(/\s/).findLast((word) => /\p{L}/u.test(word)) ?? "");
  const words = answer.split(/[,(]| and /).filter(isName).flatMap(wordsOf);
  return words.filter((word) => /^\p{Lu}./u.test(word) && !data.naming_nobody.includes(word));
}

function givesAway(question, whole) {
  const answer = whole.replace(/['’]s(?![\p{L}\p{N}_])/giu, "");
  if (spaced(answer).trim() && spaced(question).includes(spaced(answer))) return true;
  const isAsked = (word) => wordsOf(question).some((asked) => asked === word || asked === `${word}s`);
  return nameWords(answer).some(isAsked);
}

// For each rule: true if it is broken, false if it is met, and null if there is too little to tell.
function judge(passage, question) {
  const { anaphor, answers, text } = question;
  const anyAnswer = (breaks) => (anaphor && answers.length ? answers.some(breaks) : null);
  const texts = answerTexts(passage, question);
  return {
    same_sentence: anyAnswer((span) => overlapping(overlapping(passage.sentences, anaphor), span).length > 0),
    antecedent_not_more_informative: anyAnswer((span) => kindOf(passage, span) <= kindOf(passage, anaphor)),
    answer_in_question: texts.length && text.trim() ? texts.some((answer) => givesAway(text, answer)) : null,
  };
}
