// Selecting words of the passage, by mouse or by keyboard.
let selected = null;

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
  $("selected").textContent = selected ? `Selected: ${textOf(passage(), selected)}` : "";
  drawEditor();
}

function pointAt(offset) {
  let units = textOf(passage(), [0, offset]).length;
  for (const { firstChild: node } of $("passage").children) {
    if (units <= node.length) return [node, units];
    units -= node.length;
  }
}

// The word at which the keyboard's selection began, and the one that it has reached.
let [anchor, reached] = [-1, -1];

function moveSelection(event) {
  const { words, sentences } = passage();
  const firstWords = sentences.map(([start]) => words.findIndex((word) => word[0] >= start)).filter((at) => at >= 0);
  const target = {
    ArrowRight: reached + 1,
    ArrowLeft: reached - 1,
    ArrowDown: firstWords.find((at) => at > reached) ?? reached,
    ArrowUp: firstWords.findLast((at) => at < reached) ?? 0,
    Home: 0,
    End: words.length - 1,
  }[event.key];
  if (target === undefined || !words.length) return;
  event.preventDefault();
  reached = Math.min(Math.max(target, 0), words.length - 1);
  if (!event.shiftKey || anchor < 0) anchor = reached;
  getSelection().setBaseAndExtent(...pointAt(words[Math.min(anchor, reached)][0]), ...pointAt(words[Math.max(anchor, reached)][1]));
  const [box, frame] = [getSelection().getRangeAt(0), $("passage")].map((each) => each.getBoundingClientRect());
  $("passage").scrollTop += Math.min(box.top - frame.top, 0) + Math.max(box.bottom - frame.bottom, 0);
  readSelection();
}
