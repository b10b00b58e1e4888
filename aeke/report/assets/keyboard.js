// Keyboard shortcuts, and the focus that decides whether a key is one.

const FIELDS = "input, select, textarea"; // every key is typed into these
const BUTTONS = "a, button, summary";

// Run `action`, unless `subject` has a verdict that a key past the end of the list would overwrite.
function runUnlessLocked(subject, action) {
  if (lockedSubjects.has(subject?.key)) reportEndOfList();
  else action();
}

const guardTripleAction = (action) => () => getCurrentRow() !== undefined && runUnlessLocked(getTripleSubject(getCurrentRow()), action);
const targetsGroup = ({ shiftKey }) => shiftKey && getSelectedItem()?.examples;

function createVerdictHandler(verdict) {
  const judgeTriple = guardTripleAction(() => actions.judgeTriple(verdict));
  return (event) => (targetsGroup(event) ? runUnlessLocked(getSelectedItem().subject, () => actions.judgeGroup(verdict)) : judgeTriple());
}

const PAGE_KEYS = { s: actions.saveVerdicts, z: actions.undoVerdict, "?": () => $("#keys").showModal() };
const NAVIGATION_KEYS = {
  j: () => actions.stepTriple(1),
  k: () => actions.stepTriple(-1),
  arrowdown: () => actions.stepTriple(1),
  arrowup: () => actions.stepTriple(-1),
  " ": ({ shiftKey }) => $("#detail").scrollBy(0, $("#detail").clientHeight * (shiftKey ? -0.7 : 0.7)),
  arrowright: () => actions.stepItem(1),
  arrowleft: () => actions.stepItem(-1),
};
const VERDICT_KEYS = {
  ...Object.fromEntries(Object.entries(VERDICT_BY_KEY).map(([key, verdict]) => [key, createVerdictHandler(verdict)])),
  ...Object.fromEntries([0, 1, 2].map((index) => [index + 1, guardTripleAction(() => actions.applyRepair(index))])),
  x: (event) => (targetsGroup(event) ? actions.clearGroup() : actions.clearTriple()),
  b: guardTripleAction(actions.acceptCompetitors),
  c: actions.editCorrection,
};
const LIST_VIEW_KEYS = {
  ...NAVIGATION_KEYS,
  ...VERDICT_KEYS,
  p: () => actions.openGroup("patterns", patternById, "pattern"),
  r: () => actions.openGroup("relations", relationById, "relation"),
  "/": actions.focusSearch,
};

function focusList() {
  document.activeElement.blur(); // the list may be hidden
  $("#list").focus({ preventScroll: true });
}

function onKey(event) {
  const { target } = event;
  // A repeating Enter would activate a verdict button, or submit a correction, for each next triple.
  if (event.repeat && event.key === "Enter") event.preventDefault();
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || !event.key || $("dialog[open]")) return;
  // On a layout without Latin letters, a key is identified by its position.
  const key = (/^[ -~]/.test(event.key) ? event.key : event.code.replace("Key", "")).toLowerCase();
  if ((target.name === "q" ? ["enter", "arrowdown"] : target.id === "reviewer" ? ["enter", "escape"] : ["escape"]).includes(key)) return focusList();
  if (target.matches(FIELDS) || (key === " " && target.matches("button, summary"))) return;
  if (key === "enter" && target === $("#list")) target.children[listState.itemIndex]?.click();
  const handler = PAGE_KEYS[key] ?? (!$("#list-view").hidden && LIST_VIEW_KEYS[key]);
  if (!handler) return;
  event.preventDefault();
  if (target.matches(BUTTONS) && (key in VERDICT_KEYS || handler === actions.undoVerdict)) {
    showStatus("A button or a link has the focus. Press Escape to judge with keys.");
  } else if (!event.repeat || key in NAVIGATION_KEYS) handler(event); // a repeating key must not judge unseen triples
}

// A button that kept the focus after a pointer click would disable the verdict keys, and take Space as a click.
function releasePointerFocus({ target, detail: clickCount }) {
  if (clickCount && target.closest(BUTTONS) && !target.closest("dialog")) focusList();
}
