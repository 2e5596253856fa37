// What the search box holds, as a pattern that takes any kind of quotation mark, dash or space for any other,
// and a Latin letter with any accent or none.
let sought = null;
// Unicode does not take these apart into a letter and an accent.
const SPELT = { b: "ƀɓ", d: "đðɖɗ", e: "ǝəɛ", f: "ƒ", g: "ǥ", h: "ħ", i: "ıɨ", k: "ĸƙ", l: "ŀł", n: "ŋɲ", o: "øɔ", t: "ŧ", u: "ʉ", y: "ƴ", z: "ƶ", ae: "æ", ij: "ĳ", oe: "œ", ss: "ß", th: "þ" };

function bare(character) {
  const [letter] = character.normalize("NFD").toLowerCase();
  return /[a-z]/.test(letter) ? letter : (Object.keys(SPELT).find((plain) => SPELT[plain].includes(letter)) ?? character);
}

const ACCENTED = Map.groupBy(Array.from({ length: 0x1f00 - 0xc0 }, (_, index) => String.fromCodePoint(0xc0 + index)), bare);

function patternOf(typed) {
  const kinds = [/['‘’ʼ]/, /["“”„]/, /[-‐‑–—]/];
  function sourceOf(plain) {
    const others = ACCENTED.get(plain)?.join("") ?? "";
    if (/[a-z]{2}/.test(plain)) return `(?:[${others}]|${Array.from(plain, sourceOf).join("")})`;
    if (/[a-z]/.test(plain)) return `[${plain}${others}]\\p{M}*`;
    return kinds.find((kind) => kind.test(plain))?.source ?? plain.replace(/[\\^$.*+?()[\]{}|]/, "\\$&");
  }
  const words = Array.from(typed.normalize(), bare).join("").split(/\s+/).filter(Boolean);
  return words.length ? new RegExp(words.map((word) => word.replace(/ae|ij|oe|ss|th|./gu, sourceOf)).join("\\s+"), "giu") : null;
}

function searcher(typed, passages) {
  sought = patternOf(typed);
  const holds = (text) => !sought || text.search(sought) >= 0;
  const inPassage = passages.map(holds);
  return (question) => inPassage[question.passage] || [question.text, question.id, ...question.gold.map(([text]) => text)].some(holds);
}
