// The correction dialog, the verdicts view, routing, and start-up.

// Return the dictionary entry whose id, or unique label, is `text`.
function findDictionaryEntry(column, text) {
  const entries = Object.values(DICTIONARIES[column]);
  const labelMatches = entries.filter((entry) => getDisplayName(entry).toLowerCase() === text.trim().toLowerCase());
  return entries.find(([id]) => id === text) ?? (labelMatches.length === 1 ? labelMatches[0] : undefined);
}

const getCorrectionFields = () => [...$("#correction").querySelectorAll("input")];

async function updateSuggestions(field, column) {
  if (data.isServed && column !== 1) {
    const result = await callServer("GET", "entities", { query: field.value }).catch(showServerError);
    for (const { id, name, title } of result?.entities ?? []) data.entities[id] ??= [...new Set([name, title])];
  }
  const query = normalizeText(field.value);
  const matches = Object.values(DICTIONARIES[column]).filter((entry) => (entry.searchText ??= normalizeText(entry.join(" "))).includes(query));
  setChildren(field.list, matches.slice(0, 20).map(([value, label]) => element("option", { value, label })));
  const entry = findDictionaryEntry(column, field.value);
  field.nextElementSibling.textContent = entry ? entry.join(" · ") : "Not one name on this page. It is looked up in the whole graph, and queried if it is not there.";
}

function openCorrectionDialog({ key, ids }) {
  const fields = getCorrectionFields();
  fields.forEach((field, column) => {
    field.value = (getDirectVerdict({ key })?.correction ?? ids)[column];
    field.dataset.initialValue = field.value; // an input drops line breaks, which an id may have
    field.nextElementSibling.textContent = DICTIONARIES[column][getTriple(getCurrentRow()).parts[column]][1] ?? "";
  });
  $("#correction").showModal();
  // Focus the column that the best repair changes, or else the tail.
  const field = fields.at(COLUMNS.indexOf(getSelectedItem().repairs?.[0].action));
  field.focus();
  field.select();
}

function submitCorrection({ submitter }) {
  if (!submitter.value) return;
  const { key, ids } = getTripleSubject(getCurrentRow());
  const correction = getCorrectionFields().map(({ value, dataset }, column) =>
    value === dataset.initialValue ? (getDirectVerdict({ key })?.correction ?? ids)[column] : (findDictionaryEntry(column, value)?.[0] ?? value.trim()),
  );
  actions.judgeTriple(submitter.value, correction.some((id, column) => id !== ids[column]) ? correction : null);
}

const MAX_VERDICT_ROWS = 500;

function updateVerdictTable() {
  const getTime = ({ time }) => new Date(time).getTime();
  const getState = (entry) => (entry.origin || isReviewed(entry) || (data.isServed && entry.saved) ? "" : entry.saved ? "saved, not reviewed" : "not saved");
  const renderRow = (entry) => {
    const author = [element("bdi", {}, entry.reviewer ?? ""), element("small", {}, new Date(entry.time).toLocaleString("sv").slice(0, 16)), element("small", { class: "pending" }, getState(entry))];
    const clearButton = getClearTarget(entry) && button("Take back", "", () => clearVerdict(entry), { "data-action": entry.key });
    const cells = [renderBadge({ verdict: entry.verdict }), [renderSubject(entry), renderDisagreements(entry)], formatCorrection(entry), author, clearButton];
    return element("tr", {}, cells.map((content) => element("td", {}, content)));
  };
  const terms = normalizeText($("#verdict-search").value).split(/\s+/).filter(Boolean);
  const matches = (entry) =>
    (!$("#disputed").checked || renderDisagreements(entry).length) &&
    terms.every((term) => normalizeText([...entry.ids, ...entry.names, entry.verdict, entry.reviewer].join("\n")).includes(term));
  // A pattern's verdict from an earlier version is in the workspace under another key.
  const keys = new Set([...workspaceVerdicts.keys(), ...[...localVerdicts.values()].filter((entry) => !isReviewed(entry)).map(({ key }) => key)]);
  const entries = [...keys].map((key) => getDirectVerdict({ key })).filter(matches).sort((a, b) => getTime(b) - getTime(a));
  const note = entries.length > MAX_VERDICT_ROWS ? `And ${formatCount(entries.length - MAX_VERDICT_ROWS, "earlier verdict")}, which a search finds.` : !entries.length && "None.";
  const focusedAction = document.activeElement.dataset.action;
  setChildren($("#verdict-rows"), entries.slice(0, MAX_VERDICT_ROWS).map(renderRow), note && element("tr", {}, element("td", { colspan: 5, class: "muted" }, note)));
  if (focusedAction) $(`#verdict-rows [data-action="${CSS.escape(focusedAction)}"]`)?.focus({ preventScroll: true });
}

function updateToolbar() {
  const unsavedCount = countUnsavedVerdicts();
  setChildren($("#save"), "Save verdicts", unsavedCount && span("count", `${unsavedCount}`));
  $("#save").classList.toggle("primary", unsavedCount > 0);
  $("#save").hidden = data.isServed && $("#server-error").hidden;
  $("#undo").hidden = !undoStack.length;
}

function renderPage() {
  updateToolbar();
  if (!$("#list-view").hidden) updateListView();
  if (!$("#verdicts").hidden) updateVerdictTable();
}

// Call it after this browser's verdicts have changed.
function updatePage() {
  renderPage();
  if (data.isServed) syncVerdicts();
}

function updateOrphanNotice() {
  const pages = findOrphanedVerdicts(false).map(([, entry]) => entry.page);
  const versions = new Set(pages.map(({ name, version }) => `version ${version} of ${name ?? data.page.name}`));
  $("#orphans").hidden = !pages.length;
  $("#orphans span").textContent = `Never saved: ${formatCount(pages.length, "verdict")} from another report, on ${[...versions].join(" and ")}.`;
}

function applyRoute() {
  const route = new URLSearchParams(location.hash.slice(1));
  const tabs = [...document.querySelectorAll("nav a")];
  const { view } = (tabs.find((tab) => tab.dataset.view === route.get("view")) ?? tabs[0]).dataset;
  for (const tab of tabs) tab.setAttribute("aria-current", tab.dataset.view === view && "page");
  for (const panel of $("main").children) panel.hidden = panel.id !== (view in VIEWS ? "list-view" : view);
  updateToolbar();
  if (view === "verdicts") updateVerdictTable();
  if (view in VIEWS) {
    openListView(VIEWS[view], route);
    $("#list").focus({ preventScroll: true });
  }
}

function onFilter({ target }) {
  if (target.value) listState.route.set(target.name, target.value);
  else listState.route.delete(target.name);
  listState.route.delete("item");
  applyFilters();
}

function onStorage({ key, newValue }) {
  if (!key?.startsWith(PAGE_PREFIX)) return;
  if (newValue) localVerdicts.set(key.slice(PAGE_PREFIX.length), JSON.parse(newValue));
  else localVerdicts.delete(key.slice(PAGE_PREFIX.length));
  renderPage();
}

const addListener = (selector, type, listener) => $(selector).addEventListener(type, listener);
addListener("#save", "click", actions.saveVerdicts);
addListener("#undo", "click", actions.undoVerdict);
addListener("#help", "click", PAGE_KEYS["?"]);
addListener("#next", "click", NAVIGATION_KEYS.arrowright);
addListener("#previous", "click", NAVIGATION_KEYS.arrowleft);
addListener("#back", "click", () => {
  $("#list-view").classList.remove("detail-open");
  selectItem(listState.itemIndex);
});
// The second click of a double click would judge the next triple unseen.
$("#pane").addEventListener("click", (event) => event.detail > 1 && event.target.closest("[data-action]") && event.stopPropagation(), true);
addListener("#filters", "input", onFilter);
addListener("#list", "scroll", ({ target }) => {
  if (target.scrollTop + 3 * target.clientHeight > target.scrollHeight) extendList(target.children.length + LIST_BATCH_SIZE);
});
addListener("#correction form", "submit", submitCorrection);
addListener("#correction", "input", ({ target }) => updateSuggestions(target, COLUMNS.indexOf(target.name)));
addListener("#reviewer", "input", ({ target }) => writeStorage(REVIEWER_KEY, target.value));
addListener("#verdict-filters", "input", updateVerdictTable);
addListener("#orphans button", "click", () => {
  importOrphanedVerdicts();
  updateOrphanNotice();
  updatePage();
});
addEventListener("keydown", onKey);
addEventListener("click", releasePointerFocus, true);
addEventListener("hashchange", applyRoute);
addEventListener("storage", onStorage);
addEventListener("resize", () => $("#list-view").hidden || updateDetail());
addEventListener("beforeunload", (event) => !isStorageAvailable && countUnsavedVerdicts() && event.preventDefault());

loadLocalVerdicts();
importUnreviewedVerdicts();
$("#reviewer").value = withStorage((storage) => storage.getItem(REVIEWER_KEY)) ?? "";
updateOrphanNotice();
if (data.isServed) showStatus("Each verdict is stored in the workspace as you give it. Press ? for the keys.");
else showStatus(localVerdicts.size ? `${formatCount(localVerdicts.size, "verdict")} of yours, kept in this browser.` : "Your verdicts stay in this browser until you save them. Press ? for the keys.");
applyRoute();
if (data.isServed) syncVerdicts();
