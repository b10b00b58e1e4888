// Under `aeke serve`: store each verdict at once, follow other curators' verdicts, and look up entities.
// Local storage is then a queue, which keeps a verdict until the server has acknowledged it.

const POLL_INTERVAL_MS = 3000;
const FACT_BATCH_SIZE = 100;
const serverState = { reviewCount: data.reviewCount, isSyncing: false, needsSync: false, searchCount: 0 };

async function callServer(method, path, parameters = {}, body = undefined) {
  const query = new URLSearchParams({ version: data.page.version, ...parameters });
  const headers = { Authorization: `Bearer ${new URLSearchParams(location.search).get("token")}` };
  const response = await fetch(`/api/${path}?${query}`, { method, headers, body: body && JSON.stringify(body) });
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response.json();
}

function showServerError(error) {
  $("#server-error").hidden = !error;
  if (!error) return;
  const remedy = countUnsavedVerdicts() ? " Your unsent verdicts are kept in this browser, and Save verdicts downloads them." : "";
  $("#server-error").textContent = (error.status ? error.message : "The server does not answer.") + remedy;
}

async function sendVerdicts(entries) {
  const { conflicts, queries } = await callServer("POST", "verdicts", {}, entries.map(getVerdictRow));
  for (const entry of entries) {
    const isQueried = queries.some((query) => COLUMNS.every((column, index) => query[column] === entry.ids[index]));
    const current = localVerdicts.get(entry.key);
    // A verdict that has replaced `entry` during the request is still to be sent.
    if (current?.time === entry.time) markSaved({ ...entry, correction: isQueried ? null : entry.correction });
    else if (current) storeEntry(entry.key, { ...current, filed: entry.time });
  }
  const notes = [
    ...queries.map(({ message }) => capitalize(message.slice(message.indexOf("the correction")))),
    ...conflicts
      .filter(({ stands, overruled }) => stands.reviewer !== overruled.reviewer)
      .map(({ overruled }) => `This disagrees with ${overruled.reviewer ?? "another reviewer"}, who said ${overruled.verdict}.`),
  ];
  $("#status").append(...notes.map((note) => span("note", note)));
}

// A refused verdict must not hold up the others, so they are then sent one at a time.
async function sendUnsavedVerdicts() {
  const entries = [...localVerdicts.values()].filter((entry) => !entry.saved);
  try {
    if (entries.length) await sendVerdicts(entries);
  } catch (error) {
    if (error.status !== 400 || entries.length === 1) throw error;
    const results = await Promise.allSettled(entries.map((entry) => sendVerdicts([entry])));
    const refusal = results.find(({ reason }) => reason);
    if (refusal) throw refusal.reason;
  }
}

async function syncVerdicts() {
  serverState.needsSync = true;
  while (serverState.needsSync && !serverState.isSyncing) {
    Object.assign(serverState, { isSyncing: true, needsSync: false });
    let failure;
    await sendUnsavedVerdicts().catch((error) => (failure = error));
    await receiveVerdicts().catch((error) => (failure ??= error));
    serverState.isSyncing = false;
    showServerError(failure);
    updateToolbar();
  }
}

async function receiveVerdicts() {
  const { verdicts, reviewCount, currentVersion } = await callServer("GET", "verdicts", { since: serverState.reviewCount });
  serverState.reviewCount = reviewCount;
  for (const verdict of verdicts) addWorkspaceVerdict({ ...verdict, isUnscored: true });
  $("#new-version").hidden = currentVersion === data.page.version;
  if (verdicts.length) renderPage();
}

async function rescore() {
  $("#rescore").disabled = true;
  showStatus("Scoring again with all verdicts…");
  try {
    await sendUnsavedVerdicts();
    await callServer("POST", "rescore");
    if (listState.view !== VIEWS.entities) listState.route.delete("item");
    if (!$("#list-view").hidden) history.replaceState(null, "", `#${listState.route}`);
    location.reload();
  } catch (error) {
    showServerError(error);
    $("#rescore").disabled = false;
  }
}

// Return whether the result is still needed, which it is not after a later search or in another view.
async function searchEntities(query) {
  const searchNumber = ++serverState.searchCount;
  const result = await callServer("GET", "entities", { query }).catch(showServerError);
  if (!result || searchNumber !== serverState.searchCount || listState.view !== VIEWS.entities) return false;
  VIEWS.entities.items = result.entities.map((entity) => ({ ...entity, examples: [], reasons: {} }));
  return true;
}

async function loadFacts(entity, limit) {
  entity.isRequested = true;
  const facts = await callServer("GET", "facts", { entity: entity.id, limit }).catch(showServerError);
  if (!facts) return;
  for (const table of ["triples", "entities", "relations"]) Object.assign(data[table], facts[table]);
  Object.assign(entity, { examples: facts.rows, reasons: facts.reasons, size: facts.size, limit });
  if (getSelectedItem() === entity) updateDetail();
}

function renderEntityDetail(entity, width, exampleIndex) {
  if (!entity.isRequested) loadFacts(entity, FACT_BATCH_SIZE);
  function renderFact(row, index) {
    const item = renderTripleRow(row, Object.values(VERDICT_BY_KEY), { "aria-current": index === exampleIndex }, (verdict) => actions.judgeExample(index, verdict));
    const triple = getTriple(row);
    const other = data.entities[triple.head === entity.id ? triple.tail : triple.head];
    const notes = [renderConfidence(triple), entity.reasons[row] && element("bdi", {}, entity.reasons[row]), link({ view: "entities", q: other[0] }, "Open ", element("bdi", {}, getDisplayName(other)))];
    item.firstChild.append(span("fact-notes", notes));
    return item;
  }
  const hasMore = entity.examples.length === entity.limit && entity.limit < entity.size;
  return [
    element("h2", { class: "subject" }, span("", element("bdi", {}, entity.title), entity.name !== entity.title && element("small", {}, entity.name))),
    section(
      [formatCount(entity.size, "triple"), " ", element("small", {}, "the least trusted first, each with its confidence")],
      element("ul", { class: "triple-list" }, entity.examples.map(renderFact)),
      hasMore && button("Show more", "", () => loadFacts(entity, 2 * entity.limit)),
    ),
  ];
}

if (data.isServed) {
  VIEWS.entities = {
    noun: "entity",
    items: [],
    filters: ["q"],
    loadItems: searchEntities,
    renderTitle: renderGroupTitle,
    renderNotes: ({ size, name, title }) => [formatCount(size, "triple"), name !== title && getDisplayName([name])],
    getVerdict: () => undefined,
    renderDetail: renderEntityDetail,
    renderActions: () => getCurrentRow() !== undefined && renderTripleActions({ row: getCurrentRow() }),
  };
  $("#rescore").addEventListener("click", rescore);
  $("#new-version button").addEventListener("click", rescore);
  setInterval(() => document.hidden || syncVerdicts(), POLL_INTERVAL_MS);
}
