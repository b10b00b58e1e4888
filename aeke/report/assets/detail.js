// The details of the selected item: a suspect with its evidence, or a group with its examples.

const EXPANDED_REASON_COUNT = 3;

function renderHeading(row) {
  const { parts } = getTriple(row);
  const ids = getIds(parts);
  const renderName = (name, column) => (data.isServed && column !== 1 ? link({ view: "entities", q: ids[column] }, element("bdi", {}, name)) : element("bdi", {}, name));
  const columns = getDisplayNames(parts).map((name, column) =>
    span(COLUMNS[column], renderName(name, column), name !== ids[column] && element("small", {}, ids[column]), " "),
  );
  return element("h2", { class: "subject" }, columns);
}

function renderVerdict(entry) {
  const correction = entry?.correction && element("bdi", {}, `Corrected ${formatCorrection(entry)}`);
  return entry && span("verdict", renderBadge(entry), correction, renderDisagreements(entry));
}

// Other reviewers' verdicts that contradict `entry`, the workspace's own included.
function renderDisagreements(entry) {
  const inWorkspace = workspaceVerdicts.get(entry.key);
  const isWrong = ({ verdict }) => verdict === "false" || verdict === "outdated";
  function contradicts(other) {
    if (other === entry || (other.reviewer ?? "") === (entry.reviewer ?? "") || [other, entry].some(({ verdict }) => verdict === "unsure")) return false;
    const hasOtherCorrection = other.correction && entry.correction && `${other.correction}` !== `${entry.correction}`;
    return isWrong(other) !== isWrong(entry) || hasOtherCorrection;
  }
  const format = (other) => [other.verdict, formatCorrection({ ...other, ids: entry.ids })].filter(Boolean).join(", ");
  const others = inWorkspace ? [inWorkspace, ...inWorkspace.disagreements].filter(contradicts) : [];
  return others.map((other) => element("bdi", { class: "disagreement" }, `${other.reviewer ?? "Another reviewer"} said ${format(other)}`));
}

function renderSuspectMetadata(suspect) {
  const triple = getTriple(suspect.row);
  const pattern = patternById.get(triple.pattern);
  const fields = [
    renderVerdict(getTripleVerdict(suspect.row)),
    span("", data.rated ? "Confidence " : "Score ", renderConfidence(triple), triple.flagged && ", flagged"),
    suspect.kind && span("", capitalize(data.kinds[suspect.kind])),
    span("", `Rank ${suspect.rank.toLocaleString("en")}`),
    suspect.sources && span("", "From ", element("bdi", {}, suspect.sources.join(", "))),
    pattern && link({ view: "patterns", item: pattern.id }, `In pattern ${pattern.id}, of ${formatCount(pattern.size, "triple")}`),
    relationById.has(triple.relation) && link({ view: "relations", item: triple.relation }, "Its relation"),
  ];
  return element("p", { class: "metadata" }, fields);
}

// A list item for the triple in `row`, with a button for each of `verdicts` that calls `onVerdict`.
function renderTripleRow(row, verdicts, attributes, onVerdict) {
  const entry = getTripleVerdict(row);
  const renderButton = (verdict) =>
    button(capitalize(verdict), "", () => onVerdict(verdict), {
      class: verdict,
      "data-action": `${row} ${verdict}`,
      "aria-pressed": entry?.verdict === verdict && !entry.origin,
    });
  const note = (entry?.origin || entry?.correction || (entry && renderDisagreements(entry).length) || !verdicts.includes(entry?.verdict)) && renderVerdict(entry);
  return element("li", attributes, span("grow", renderTriple(getTripleSubject(row).names), note), span("choices", verdicts.map(renderButton)));
}

function renderCompetitors({ row, competitors }) {
  const renderRow = (member) => renderTripleRow(member, ["true", "false"], {}, (verdict) => recordVerdict([getTripleSubject(member)], verdict));
  return section("Competing values", element("ul", { class: "triple-list" }, [row, ...competitors].map(renderRow)));
}

function renderRepairs({ repairs }) {
  function renderRepair({ action, parts, probability }, index) {
    const column = COLUMNS.indexOf(action);
    const label =
      column >= 0
        ? [span("muted", `${capitalize(action)}: `), element("bdi", {}, getDisplayNames(parts)[column])]
        : { reverse: "Reverse it", delete: "Delete it" }[action];
    return button(span("", label, span("muted", ` ${formatPercent(probability)}`)), `${index + 1}`, () => actions.applyRepair(index));
  }
  const title = ["Repairs ", element("small", {}, "with the probability of each, if the triple is false")];
  return section(title, element("p", { class: "buttons" }, repairs.map(renderRepair)));
}

function renderEvidence(suspect, width) {
  const edges = getEvidenceEdges(suspect);
  const roles = Object.keys(ROLE_LABELS).filter((role) => edges.some((edge) => edge.role === role));
  const renderList = (role) => [
    element("h4", {}, ROLE_LABELS[role]),
    element("ul", {}, edges.filter((edge) => edge.role === role).map((edge) => element("li", {}, renderTriple(getDisplayNames(edge.parts))))),
  ];
  if (!edges.length) return section("In the graph", element("p", {}, "Neither end is in any other triple."));
  return section(
    ["In the graph ", span("legend", roles.map((role) => span(role, ROLE_LABELS[role])))],
    renderDiagram(suspect, width),
    element("details", {}, element("summary", {}, "As a list"), roles.map(renderList)),
  );
}

function renderReasons({ reasons }) {
  const renderList = (texts) => element("ul", { class: "reasons" }, texts.map((reason) => element("li", {}, element("bdi", {}, reason))));
  const collapsed = reasons.slice(EXPANDED_REASON_COUNT);
  const details = element("details", { class: "more" }, element("summary", {}, formatCount(collapsed.length, "weaker reason")), renderList(collapsed));
  return section("Reasons for doubt", renderList(reasons.slice(0, EXPANDED_REASON_COUNT)), collapsed.length && details);
}

function renderPassages({ passages }) {
  const renderSegment = ([text, mention]) => (mention ? element("mark", { title: `The ${mention}` }, text) : text);
  return section("Source text", passages.map((segments) => element("p", {}, element("bdi", {}, segments.map(renderSegment)))));
}

function renderTerms({ terms }) {
  const format = ([name, term]) => `${data.term_titles[name] ?? name}: ${term > 0 ? "+" : "\u2212"}${Math.abs(term).toFixed(2)}`;
  const items = Object.entries(terms).map((entry) => element("li", {}, format(entry)));
  return element("details", { class: "terms" }, element("summary", {}, "How the evidence adds up, in log odds of an error"), element("ul", {}, items));
}

function renderSuspectDetail(suspect, width) {
  const noReasonsNote = "There is little evidence against it. A verdict still improves the scores of similar triples.";
  return [
    renderHeading(suspect.row),
    renderSuspectMetadata(suspect),
    suspect.reasons.length ? renderReasons(suspect) : data.rated && element("p", {}, noReasonsNote),
    suspect.passages && renderPassages(suspect),
    Object.keys(suspect.terms ?? {}).length && renderTerms(suspect),
    suspect.competitors?.length && renderCompetitors(suspect),
    suspect.repairs && renderRepairs(suspect),
    renderEvidence(suspect, width),
  ];
}

function renderSampleDetail(item, width) {
  const note = "Drawn at random, to measure the graph's accuracy. Go in order, and mark it unsure rather than skip it. Its score is hidden, so that it cannot bias you.";
  const fields = [renderVerdict(getTripleVerdict(item.row, true)), note];
  return [renderHeading(item.row), element("p", { class: "metadata" }, fields), renderEvidence(item, width)];
}

function renderExamples(group, exampleIndex) {
  const verdicts = Object.values(VERDICT_BY_KEY);
  const given = group.examples.map((row) => getTripleVerdict(row, true)?.verdict);
  const counts = verdicts.map((verdict) => [given.filter((other) => other === verdict).length, verdict]);
  const summary = counts.filter(([count]) => count).map((pair) => pair.join(" ")).join(", ");
  const renderRow = (row, index) => renderTripleRow(row, verdicts, { "aria-current": index === exampleIndex }, (verdict) => actions.judgeExample(index, verdict));
  return section(
    ["Examples ", element("small", {}, `drawn at random${summary && `: ${summary}`}`)],
    element("ul", { class: "triple-list" }, group.examples.map(renderRow)),
  );
}

// `facet` is "pattern" or "relation": the field by which a suspect belongs to `group`.
function renderGroupDetail(group, exampleIndex, metrics, paragraphs, facet) {
  const suspectCount = data.suspects.filter(({ row, is_listed: isListed }) => isListed && getTriple(row)[facet] === group.id).length;
  const fields = [
    renderVerdict(getGroupVerdict(group)),
    metrics.filter(Boolean).map((metric) => span("", metric)),
    suspectCount && link({ view: "suspects", [facet]: group.id }, formatCount(suspectCount, "suspect")),
  ];
  return [
    element("h2", { class: "subject" }, element("bdi", {}, group.title)),
    element("p", { class: "metadata" }, fields),
    paragraphs.filter(Boolean).map((paragraph) => element("p", {}, element("bdi", {}, paragraph))),
    group.examples.length && renderExamples(group, exampleIndex),
  ];
}

function renderPatternDetail(pattern, width, exampleIndex) {
  const { id, kind, size, strength, member_count: memberCount, example_text: exampleText, subject, source } = pattern;
  const metrics = [`Pattern ${id}`, capitalize(data.kinds[kind]), formatCount(size, "triple"), `Strength ${strength.toFixed(2)}`];
  if (source) metrics.push(link({ view: "suspects", source }, "Its suspects"));
  const coverageNote = subject && memberCount < size && `A verdict on it covers ${formatCount(memberCount, "triple")}. The rest are in narrower patterns, or in none.`;
  return renderGroupDetail(pattern, exampleIndex, metrics, [pattern.reason, coverageNote, !subject && exampleText && `Such as ${exampleText}.`], "pattern");
}

const formatRelationMetrics = ({ size, error_rate: errorRate, flagged }) =>
  data.rated
    ? [formatCount(size, "triple"), `${formatPercent(errorRate)} look wrong`, `${flagged.toLocaleString("en")} flagged`]
    : [formatCount(size, "triple"), `Mean score ${(1 - errorRate).toFixed(3)}`];

function renderRelationDetail(relation, width, exampleIndex) {
  return renderGroupDetail(relation, exampleIndex, formatRelationMetrics(relation), [relation.name !== relation.title && relation.name], "relation");
}

function renderVerdictButtons(entry, modifier, onVerdict) {
  return Object.entries(VERDICT_BY_KEY).map(([key, verdict]) =>
    button(capitalize(verdict), modifier + key.toUpperCase(), () => onVerdict(verdict), {
      class: verdict,
      "aria-pressed": entry?.verdict === verdict && !entry.origin,
    }),
  );
}

function renderTripleActions({ row, competitors }) {
  const canClear = getTripleVerdict(row, listState.view === VIEWS.sample) && getClearTarget(getTripleSubject(row), getTriple(row).workspaceVerdict);
  return [
    renderVerdictButtons(getTripleVerdict(row, true), "", actions.judgeTriple),
    competitors?.length && button(competitors.length > 1 ? "All true" : "Both true", "B", actions.acceptCompetitors),
    button("Correction", "C", actions.editCorrection),
    canClear && button("Clear", "X", actions.clearTriple),
  ];
}

function renderGroupActions(group) {
  if (!group.subject) return span("muted", "This pattern has no members of its own, so it takes no verdict.");
  return [
    span("group-label", `The whole ${group.subject.scope}, ${formatCount(group.member_count ?? group.size, "triple")}:`),
    renderVerdictButtons(getGroupVerdict(group), "⇧", actions.judgeGroup),
    getClearTarget(group.subject) && button("Clear", "⇧X", actions.clearGroup),
  ];
}
