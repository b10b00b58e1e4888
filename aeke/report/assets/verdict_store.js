// The curator's verdicts: kept in local storage, and exported as a file for `aeke review`.
// Each verdict has its own storage entry, so that two tabs never overwrite each other's.
// An entry's `saved` says whether its current verdict is in a file, and `filed` dates the last one that was.

const VERDICT_BY_KEY = { t: "true", f: "false", o: "outdated", u: "unsure" };
const STORAGE_PREFIX = "aeke/mark/";
const PAGE_PREFIX = `${STORAGE_PREFIX}${data.page.id}/`;
const REVIEWER_KEY = "aeke/reviewer";

const localVerdicts = new Map(); // by subject key
const undoStack = [];
let isStorageAvailable = true;

// Return `callback(localStorage)`. If that throws, show a warning and return undefined.
function withStorage(callback) {
  try {
    return callback(localStorage);
  } catch {
    isStorageAvailable = false;
    document.getElementById("no-storage").hidden = false;
  }
}

function readStoredVerdicts(prefix) {
  const listEntries = (storage) => Object.entries(storage).filter(([key]) => key.startsWith(prefix));
  return (withStorage(listEntries) ?? []).map(([key, text]) => [key, JSON.parse(text)]);
}

const readOtherPagesVerdicts = () => readStoredVerdicts(STORAGE_PREFIX).filter(([key]) => !key.startsWith(PAGE_PREFIX));

// If storage is full, evict the verdicts of other reports that are already saved in a file.
function writeStorage(key, text) {
  withStorage((storage) => {
    try {
      storage.setItem(key, text);
    } catch {
      for (const [otherKey, entry] of readOtherPagesVerdicts()) if (entry.saved) storage.removeItem(otherKey);
      storage.setItem(key, text);
    }
  });
}

function loadLocalVerdicts() {
  writeStorage("aeke/test", `${Math.random()}`); // readable storage may still reject writes
  for (const [, entry] of readStoredVerdicts(PAGE_PREFIX)) localVerdicts.set(entry.key, entry);
}

// A null `entry` deletes the verdict.
function storeEntry(key, entry) {
  if (entry) {
    localVerdicts.set(key, entry);
    writeStorage(PAGE_PREFIX + key, JSON.stringify(entry));
  } else {
    localVerdicts.delete(key);
    withStorage((storage) => storage.removeItem(PAGE_PREFIX + key));
  }
}

const getReviewer = () => document.getElementById("reviewer").value.trim();

// The time in ms of the subject's last verdict in a saved file, or undefined. In 0.2.0's entries, `filed` is a boolean.
const getFiledTime = (entry) => (entry?.filed ? Date.parse(entry.filed === true ? entry.time : entry.filed) : undefined);

// `time` is in ms. By default it is later than every verdict that the page shows, even one dated in the future.
function setVerdict({ scope, ids, names, key }, verdict, correction, time) {
  const previous = localVerdicts.get(key);
  time ??= Math.max(Date.now(), (workspaceVerdicts.get(key)?.time ?? 0) + 1, (previous ? Date.parse(previous.time) : 0) + 1, (getFiledTime(previous) ?? 0) + 1);
  const metadata = { time: new Date(time).toISOString(), reviewer: getReviewer(), page: data.page, versionKey: data.versionKey };
  storeEntry(key, { scope, ids, names, key, verdict, correction, ...metadata, filed: previous?.filed ?? false, saved: false });
}

// A saved verdict may be in the workspace, where only "unsure" withdraws it. That is dated 1 ms after
// the saved verdict, so that it cannot overrule a later verdict of another reviewer.
function removeOwnVerdict(subject) {
  const own = localVerdicts.get(subject.key);
  const filedTime = data.isServed && own ? Date.parse(own.time) : getFiledTime(own); // it may be on its way
  if (filedTime === undefined) storeEntry(subject.key, null);
  else setVerdict(subject, "unsure", null, filedTime + 1);
}

// The later of this browser's and the workspace's verdict on the subject itself.
function getDirectVerdict({ key }) {
  const [own, inWorkspace] = [localVerdicts.get(key), workspaceVerdicts.get(key)];
  return own && !(own.saved && inWorkspace?.time > Date.parse(own.time)) ? own : inWorkspace;
}

const isReviewed = ({ key, time }) => Math.max(reviewedTimes.get(key) ?? 0, workspaceVerdicts.get(key)?.time ?? 0) >= Date.parse(time);

// What clearing would act on: "own" for this browser's verdict, "workspace", or undefined.
// `inherited` is the verdict that a triple has from a pattern or a relation in the workspace.
function getClearTarget(subject, inherited) {
  const own = localVerdicts.get(subject.key);
  const inWorkspace = workspaceVerdicts.get(subject.key) ?? (inherited && { verdict: inherited, time: 0 });
  if (own && getDirectVerdict(subject) === own && !(own.filed && own.verdict === "unsure")) return "own";
  const isWithdrawn = own && Date.parse(own.time) > inWorkspace?.time;
  if (inWorkspace && inWorkspace.verdict !== "unsure" && !isWithdrawn) return "workspace";
}

function pushUndoStep(subjects, position) {
  undoStack.push({ position, previousEntries: subjects.map((subject) => [subject, localVerdicts.get(subject.key), getDirectVerdict(subject)]) });
}

// Restore `previous` with its own time and reviewer. Return whether a saved file has a verdict that
// still overrules it.
function restoreEntry(subject, previous, previousDirect) {
  const current = localVerdicts.get(subject.key);
  if (data.isServed) { // the undone verdict is in the workspace already, so a later one replaces it
    if (previousDirect) setVerdict(subject, previousDirect.verdict, previousDirect.correction);
    else removeOwnVerdict(subject);
    return false;
  }
  const isSuperseded = getFiledTime(current) > (previous ? Date.parse(previous.time) : 0);
  if (previous) storeEntry(subject.key, { ...previous, filed: current?.filed ?? previous.filed, saved: previous.saved && !isSuperseded });
  else if (workspaceVerdicts.has(subject.key)) storeEntry(subject.key, null); // "unsure" would withdraw the workspace's too
  else removeOwnVerdict(subject);
  return isSuperseded && (Boolean(previous) || !localVerdicts.has(subject.key));
}

function popUndoStep() {
  const step = undoStack.pop();
  return step && { ...step, isSuperseded: step.previousEntries.map((pair) => restoreEntry(...pair)).includes(true) };
}

// A triple's own verdict takes precedence over its pattern's, and that over its relation's.
function getTripleVerdict(row, isOwnOnly = false) {
  const own = getDirectVerdict(getTripleSubject(row));
  if (own || isOwnOnly) return own;
  const { workspaceVerdict, pattern, relation } = getTriple(row);
  if (workspaceVerdict) return { verdict: workspaceVerdict, origin: "in the workspace" };
  for (const { subject } of [patternById.get(pattern), relationById.get(relation)].filter((group) => group?.subject)) {
    // The scores have the older verdicts already, on exactly the members that those covered.
    const { verdict, origin, isUnscored } = getDirectVerdict(subject) ?? {};
    if (origin && !isUnscored) continue;
    if (verdict && verdict !== "unsure") return { verdict, origin: `with its ${subject.scope}` };
  }
}

const getGroupVerdict = ({ subject }) => (subject ? getDirectVerdict(subject) : undefined);

const countUnsavedVerdicts = () => [...localVerdicts.values()].filter((entry) => !entry.saved).length;

// A refresh replaces the report. Return the verdicts of this workspace's other reports that it lacks.
function findOrphanedVerdicts(isSaved) {
  const isSameWorkspace = ({ page }) => page.location === data.page.location || page.origin === data.page.origin;
  // The label of a blank node can name another node in another version.
  const isPortable = ({ page, ids, correction }) => page.version === data.page.version || ![...ids, ...(correction ?? [])].some((id) => id.startsWith("_:"));
  return readOtherPagesVerdicts().filter(([, entry]) => entry.saved === isSaved && isSameWorkspace(entry) && isPortable(entry) && !isReviewed(entry));
}

function importOrphanedVerdicts() {
  for (const [storageKey, entry] of findOrphanedVerdicts(false)) {
    if (!(localVerdicts.get(entry.key)?.time > entry.time)) storeEntry(entry.key, { ...entry, page: data.page });
    if (isStorageAvailable) localStorage.removeItem(storageKey);
  }
}

// Verdicts that wait in a saved file stay visible. Their own report keeps them too.
function importUnreviewedVerdicts() {
  for (const [, entry] of findOrphanedVerdicts(true)) {
    const isEarlierVersion = entry.page.version < data.page.version;
    if (isEarlierVersion && !(localVerdicts.get(entry.key)?.time >= entry.time)) storeEntry(entry.key, { ...entry, page: data.page });
  }
}

// A spreadsheet would run a cell that starts like a formula. `aeke review` removes the apostrophe.
function escapeCsvCell(text) {
  const guarded = /^'*[\t\n\f\r ]*[=+\-@\t\r]/.test(text) ? `'${text}` : text;
  return /^[\w.:-]*$/.test(guarded) ? guarded : `"${guarded.replaceAll('"', '""')}"`;
}

// Return the cells of `entry` by the columns of a verdict file.
function getVerdictRow({ ids, verdict, scope, correction, reviewer, time, versionKey }) {
  const triple = COLUMNS.map((column, index) => [column, ids[index]]);
  const changes = COLUMNS.map((column, index) => [`correct_${column}`, correction && correction[index] !== ids[index] ? correction[index] : ""]);
  return { ...Object.fromEntries(triple), verdict, scope, ...Object.fromEntries(changes), reviewer: reviewer || getReviewer(), time, version_key: versionKey ?? "" };
}

function formatVerdictsCsv() {
  const rows = [...localVerdicts.values()].sort((a, b) => a.time.localeCompare(b.time)).map(getVerdictRow);
  // The byte order mark tells Excel that this is UTF-8.
  return `\ufeff${[Object.keys(rows[0]), ...rows.map(Object.values)].map((row) => `${row.map(escapeCsvCell).join(",")}\n`).join("")}`;
}

function markSaved(entry) {
  const reviewer = entry.reviewer || getReviewer();
  if (entry.saved && reviewer === entry.reviewer) return;
  const filed = new Date(Math.max(Date.parse(entry.time), getFiledTime(entry) ?? 0)).toISOString();
  storeEntry(entry.key, { ...entry, reviewer, saved: true, filed });
}
