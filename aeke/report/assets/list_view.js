// A filtered list beside the details of its selected item. The URL hash holds the view, the filters and the item.

const LIST_BATCH_SIZE = 100; // rows that are rendered at a time
const addRowIds = (entries) => entries.map((entry) => ({ ...entry, id: entry.row }));
const normalizeText = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").replaceAll("_", " ").toLowerCase();
const getTripleSearchTexts = ({ row }) => [...getTripleSubject(row).ids, ...getTripleSubject(row).names];
const renderTripleTitle = ({ row }) => renderTriple(getTripleSubject(row).names);
const renderGroupTitle = ({ title }) => element("bdi", { class: "head" }, title);
const GROUP_VIEW = { renderTitle: renderGroupTitle, getVerdict: getGroupVerdict, renderActions: renderGroupActions };

const VIEWS = {
  suspects: {
    noun: "suspect",
    items: addRowIds(data.suspects),
    filters: ["q", "relation", "kind", "source", "show", "order"],
    renderTitle: renderTripleTitle,
    renderNotes: (suspect) => [renderConfidence(getTriple(suspect.row)), data.kinds[suspect.kind], suspect.new && "new", suspect.newly_flagged && "newly flagged"],
    getSearchTexts: (suspect) => [...getTripleSearchTexts(suspect), ...suspect.reasons],
    getVerdict: ({ row }) => getTripleVerdict(row),
    renderDetail: renderSuspectDetail,
    renderActions: renderTripleActions,
  },
  sample: {
    noun: "triple",
    items: addRowIds(data.random_sample),
    filters: [], // a filtered sample would no longer be random
    renderTitle: renderTripleTitle,
    renderNotes: () => [],
    getSearchTexts: getTripleSearchTexts,
    getVerdict: ({ row }) => getTripleVerdict(row, true),
    renderDetail: renderSampleDetail,
    renderActions: renderTripleActions,
  },
  patterns: {
    ...GROUP_VIEW,
    noun: "pattern",
    items: patterns,
    filters: ["q", "kind", "show"],
    renderNotes: ({ size, kind }) => [formatCount(size, "triple"), data.kinds[kind]],
    getSearchTexts: ({ title, reason, entity }) => [title, reason, entity],
    renderDetail: renderPatternDetail,
  },
  relations: {
    ...GROUP_VIEW,
    noun: "relation",
    items: relations,
    filters: ["q", "show"],
    renderNotes: (relation) => formatRelationMetrics(relation).slice(0, 2),
    getSearchTexts: ({ title, name }) => [title, name],
    renderDetail: renderRelationDetail,
  },
};

// An item passes a facet's filter if the selected value is among its `getValues`.
const FACETS = {
  relation: { allLabel: "All relations", getValues: ({ row }) => [getTriple(row).relation], getLabel: (id) => getDisplayName(data.relations[id] ?? [id]) },
  pattern: { getValues: ({ row }) => [getTriple(row).pattern] },
  kind: { allLabel: "All kinds", getValues: ({ kind }) => (kind ? [kind] : []), getLabel: (kind) => capitalize(data.kinds[kind] ?? kind) },
  source: { allLabel: "All sources", getValues: ({ sources }) => sources ?? [], getLabel: (source) => source },
};

const STATUS_FILTERS = {
  open: { label: "Without a verdict", isAlwaysOffered: true, matches: (item) => !listState.view.getVerdict(item) },
  judged: { label: "With a verdict", isAlwaysOffered: true, matches: (item) => listState.view.getVerdict(item) },
  flagged: { label: "Flagged", matches: ({ row }) => getTriple(row).flagged },
  new: { label: "New in this version", matches: (item) => item.new },
  newly_flagged: { label: "Old, and newly flagged", matches: (item) => item.newly_flagged },
  trusted: { label: "Trusted", matches: (item) => item.is_listed === false },
};

const listState = { view: null, route: new URLSearchParams(), items: [], itemIndex: 0, exampleIndex: 0 };
// The keys of subjects that were judged with no next item to move to. The next key is meant for
// another item, so it must not overwrite them. Selecting any item empties the set.
const lockedSubjects = new Set();
const getSelectedItem = () => listState.items[listState.itemIndex];

// The page also has trusted triples. A search, a status, the sample that teaches, or a facet without suspects shows them.
const isListed = (item) => item.is_listed ?? true;

// Return the [value, label] options of the filter `name`.
function getFilterOptions(name) {
  const { view, route } = listState;
  if (name === "order") return [["", "In reading order"], ["rank", "Least trusted first"], ["active_rank", "A sample that teaches"]];
  if (name === "show") {
    const isOffered = ([, { isAlwaysOffered, matches }]) => isAlwaysOffered || (view === VIEWS.suspects && view.items.some(matches));
    return [["", "Judged or not"], ...Object.entries(STATUS_FILTERS).filter(isOffered).map(([value, { label }]) => [value, label])];
  }
  const facet = FACETS[name];
  const counts = new Map(route.get(name) ? [[route.get(name), 0]] : []);
  for (const item of view.items) {
    for (const value of facet.getValues(item).map(String)) counts.set(value, (counts.get(value) ?? 0) + isListed(item));
  }
  const options = [...counts].map(([value, count]) => [value, `${facet.getLabel(value)} (${count})`]);
  return [["", facet.allLabel], ...options.sort((a, b) => a[1].localeCompare(b[1]))];
}

function openListView(view, route) {
  Object.assign(listState, { view, route });
  for (const field of $("#filters").children) {
    field.hidden = !view.filters.includes(field.name);
    if (!field.hidden && field.tagName === "SELECT") {
      setChildren(field, getFilterOptions(field.name).map(([value, label]) => element("option", { value }, label)));
      field.hidden = field.length < 2;
    }
    field.value = route.get(field.name) ?? "";
  }
  $("#list-view").classList.toggle("detail-open", route.has("item"));
  applyFilters();
}

function matchesFilters(item, searchTerms) {
  const { view, route } = listState;
  const facets = Object.entries(FACETS).filter(([name]) => route.get(name));
  if (!facets.every(([name, facet]) => facet.getValues(item).map(String).includes(route.get(name)))) return false;
  if (route.get("show") in STATUS_FILTERS && !STATUS_FILTERS[route.get("show")].matches(item)) return false;
  return searchTerms.every((term) => (item.searchText ??= normalizeText(view.getSearchTexts(item).join("\n"))).includes(term));
}

// A verdict does not call this, so the list stays stable while the curator works through it.
async function applyFilters() {
  const { view, route } = listState;
  if (view.loadItems) {
    setChildren($("#list"));
    listState.items = [];
    updateDetail();
    if (!(await view.loadItems(route.get("q") ?? ""))) return;
  }
  const searchTerms = normalizeText(route.get("q") ?? "").split(/\s+/).filter(Boolean);
  listState.items = view.items.filter((item) => view.loadItems || matchesFilters(item, searchTerms));
  const sortKey = route.get("order");
  const isEmptyFacet = Object.keys(FACETS).some((name) => route.get(name)) && !listState.items.some(isListed);
  if (!(searchTerms.length || route.get("show") || sortKey === "active_rank" || isEmptyFacet)) listState.items = listState.items.filter(isListed);
  if (sortKey) listState.items = listState.items.filter((item) => item[sortKey] !== null).sort((a, b) => a[sortKey] - b[sortKey]);
  const requestedIndex = listState.items.findIndex((item) => `${item.id}` === route.get("item"));
  setChildren($("#list"));
  selectItem(requestedIndex >= 0 ? requestedIndex : Math.max(listState.items.findIndex((item) => !view.getVerdict(item)), 0));
}

function extendList(rowCount) {
  const { view, items } = listState;
  for (let index = $("#list").children.length; index < Math.min(rowCount, items.length); index++) {
    const notes = view.renderNotes(items[index]).map((note) => note && span("", note));
    const click = () => {
      $("#list-view").classList.add("detail-open");
      selectItem(index);
    };
    const row = element("div", { role: "option", id: `item-${index}`, click }, view.renderTitle(items[index]), span("notes", notes, span("state")));
    setChildren(row.querySelector(".state"), renderBadge(view.getVerdict(items[index])));
    $("#list").append(row);
  }
}

function selectItem(index, exampleIndex = 0) {
  lockedSubjects.clear();
  Object.assign(listState, { itemIndex: Math.max(Math.min(index, listState.items.length - 1), 0), exampleIndex });
  extendList(listState.itemIndex + LIST_BATCH_SIZE);
  $("#list [aria-selected=true]")?.setAttribute("aria-selected", false);
  const row = $("#list").children[listState.itemIndex];
  row?.setAttribute("aria-selected", true);
  $("#list").setAttribute("aria-activedescendant", row?.id ?? "");
  updateListView();
  row?.scrollIntoView({ block: "nearest" });
  $("#detail").scrollTop = 0;
  if (exampleIndex) $("#detail [aria-current=true]")?.scrollIntoView({ block: "nearest" });
  if (row) listState.route.set("item", getSelectedItem().id);
  $("nav [aria-current=page]").hash = listState.route;
  history.replaceState(null, "", `#${listState.route}`);
}

function updateListView() {
  const { view, items, route } = listState;
  const verdicts = items.map(view.getVerdict);
  $("#list").querySelectorAll(".state").forEach((state, index) => {
    if (verdicts[index] || state.firstChild) setChildren(state, renderBadge(verdicts[index]));
  });
  const listedCount = view.items.filter(isListed).length;
  const isFiltered = items.length < listedCount || !items.every(isListed);
  const entitySearch = data.isServed
    ? link({ view: "entities", q: route.get("q") ?? "" }, "Search all entities")
    : ["For any entity, run ", element("code", {}, "aeke explain WORKSPACE ENTITY"), " or ", element("code", {}, "aeke serve WORKSPACE"), "."];
  const summary = span(
    "",
    isFiltered && `${items.length.toLocaleString("en")} ${items.every(isListed) ? "of" : "shown, with"} `,
    formatCount(listedCount, view.noun),
    route.get("pattern") && `, in pattern ${route.get("pattern")}`,
    !view.loadItems && ` · ${verdicts.filter(Boolean).length.toLocaleString("en")} judged `,
    isFiltered && link({ view: route.get("view") }, "Show all"),
    !items.length && span("no-matches", view.loadItems ? "No entity matches." : `No ${view.noun} matches.`),
    view === VIEWS.suspects && (route.get("q") || !items.length) && span("no-matches", entitySearch),
  );
  // Replacing identical text would make a screen reader repeat it at every step.
  if (summary.textContent !== $("#list-summary").textContent) setChildren($("#list-summary"), summary);
  updateDetail();
}

function updateDetail() {
  const item = getSelectedItem();
  const focusedAction = document.activeElement.dataset.action;
  const body = element("div", { class: "detail-body" });
  const { scrollTop } = $("#detail");
  setChildren($("#detail"), body);
  setChildren(body, item && listState.view.renderDetail(item, body.clientWidth || 300, listState.exampleIndex));
  setChildren($("#actions"), item && listState.view.renderActions(item));
  $("#detail").scrollTop = scrollTop;
  if (focusedAction) $(`#pane [data-action="${CSS.escape(focusedAction)}"]`)?.focus({ preventScroll: true });
}

// Select the next item that has no verdict, and return whether there is one.
function selectNextUnjudged() {
  const next = listState.items.findIndex((item, index) => index > listState.itemIndex && !listState.view.getVerdict(item));
  if (next >= 0) selectItem(next);
  return next >= 0;
}
