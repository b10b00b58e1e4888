// The subgraph that the page embeds. A triple is addressed by its row, and a name by its integer id.

const data = JSON.parse(document.getElementById("data").textContent);
const COLUMNS = ["head", "relation", "tail"];
const DICTIONARIES = [data.entities, data.relations, data.entities];

function getTriple(row) {
  const [head, relation, tail, confidence, flagged, pattern, workspaceVerdict] = data.triples[row];
  return { parts: [head, relation, tail], head, relation, tail, confidence, flagged, pattern, workspaceVerdict };
}

const getDisplayName = ([id, label]) => label ?? id;
const getIds = (parts) => parts.map((part, column) => DICTIONARIES[column][part][0]);
const getDisplayNames = (parts) => parts.map((part, column) => getDisplayName(DICTIONARIES[column][part]));

// A subject is what a verdict applies to: a triple (with the scope ""), a pattern or a relation.
function createSubject(scope, ids, names) {
  return { scope, ids, names, key: JSON.stringify([scope, ...ids]) };
}

function getTripleSubject(row, scope = "") {
  const { parts } = getTriple(row);
  return createSubject(scope, getIds(parts), getDisplayNames(parts));
}

const getRelationSubject = (id, name) => createSubject("relation", ["", id, ""], ["", name, ""]);

// A group is a pattern or a relation. Its subject is null if it cannot take a verdict.
const relations = data.relation_summaries.map((summary) => ({
  ...summary,
  id: summary.relation,
  subject: getRelationSubject(summary.name, summary.title),
}));

const patterns = data.patterns.map((summary) => {
  const pattern = { ...summary, id: summary.pattern };
  const relation = summary.kind === "unreliable_relation" && relations.find(({ name }) => name === summary.relation);
  if (relation) {
    const { subject, examples, size } = relation;
    return { ...pattern, subject, examples, member_count: size };
  }
  // Pattern numbers change between versions, so a verdict identifies a pattern by one of its members.
  return { ...pattern, subject: summary.member_count ? getTripleSubject(summary.examples[0], "pattern") : null };
});

const indexById = (groups) => new Map(groups.map((group) => [group.id, group]));
const relationById = indexById(relations);
const patternById = indexById(patterns);

// The workspace's verdicts by subject key, each with its subject. Times are in ms.
const workspaceVerdicts = new Map();
// The time of each, by the key under which it was given. A pattern's differs between versions.
const reviewedTimes = new Map();

function addWorkspaceVerdict({ scope, ids, names, pattern, ...verdict }) {
  const given = createSubject(scope === "triple" ? "" : scope, ids, names);
  const current = patternById.get(pattern)?.subject;
  // An unreliable relation's pattern has the relation as its subject, and takes only its verdicts.
  const subject = current?.scope === "pattern" ? current : given;
  const origin = verdict.reviewer ? `by ${verdict.reviewer}` : "in the workspace";
  workspaceVerdicts.set(subject.key, { ...subject, ...verdict, origin });
  reviewedTimes.set(given.key, verdict.time);
}

data.workspace_verdicts.forEach(addWorkspaceVerdict);
