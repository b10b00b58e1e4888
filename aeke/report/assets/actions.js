// The actions that keys and buttons trigger.

function showStatus(...children) {
  setChildren($("#status"), children);
}

function renderSubject({ scope, names }) {
  return [{ pattern: "the whole pattern of ", relation: "the whole relation " }[scope], renderTriple(names)];
}

const getPosition = () => ({ hash: location.hash, exampleIndex: listState.exampleIndex });

function recordVerdict(subjects, verdict, correction) {
  pushUndoStep(subjects, getPosition());
  for (const subject of subjects) setVerdict(subject, verdict, correction);
  showStatus(renderBadge({ verdict }), " ", renderSubject(subjects[0]), subjects.length > 1 && `and ${subjects.length - 1} more`);
  updatePage();
}

// `getRemaining` returns the verdict that applies to `subject` afterwards, if any.
function clearVerdict(subject, getRemaining = () => getGroupVerdict({ subject }), inherited = undefined) {
  const target = getClearTarget(subject, inherited);
  if (target) pushUndoStep([subject], getPosition());
  if (target === "own") removeOwnVerdict(subject);
  if (target === "workspace") setVerdict(subject, "unsure");
  lockedSubjects.delete(subject.key);
  const remaining = getRemaining();
  if (target && localVerdicts.has(subject.key)) {
    const overrulesWorkspace = Date.parse(localVerdicts.get(subject.key).time) > (workspaceVerdicts.get(subject.key)?.time ?? (inherited && 0));
    const withdrawn = overrulesWorkspace ? "the workspace's verdict" : "your saved verdict";
    showStatus("Marked unsure: ", renderSubject(subject), span("note", `${data.isServed ? "That" : "Once saved and reviewed, that"} withdraws ${withdrawn}.`));
  } else {
    const note = remaining && span("note", `It remains ${[remaining.verdict, remaining.origin].filter(Boolean).join(", ")}.`);
    showStatus(target ? "Cleared your verdict on " : "No verdict to clear on ", renderSubject(subject), note);
  }
  updatePage();
}

function reportEndOfList() {
  showStatus("End of the list. To change a verdict, open its item again, or press Z or X.");
}

// Keep the verdicts on the selected item from being overwritten by a key that is meant for the next one.
function lockSelectedItem() {
  const triple = getCurrentRow() !== undefined && getTripleSubject(getCurrentRow());
  if (triple && (getDirectVerdict(triple) || getTriple(getCurrentRow()).workspaceVerdict)) lockedSubjects.add(triple.key);
  const item = getSelectedItem();
  if (item?.subject && getGroupVerdict(item)) lockedSubjects.add(item.subject.key);
}

// The row of the selected triple, or of the selected group's current example.
const getCurrentRow = () => getSelectedItem()?.row ?? getSelectedItem()?.examples[listState.exampleIndex];

const actions = {
  judgeTriple(verdict, correction) {
    if (getCurrentRow() === undefined) return;
    const subject = getTripleSubject(getCurrentRow());
    // Switching between false and outdated keeps the correction, unless `correction` is null.
    const previousCorrection = ["false", "outdated"].includes(verdict) ? getDirectVerdict(subject)?.correction : null;
    recordVerdict([subject], verdict, correction === undefined ? previousCorrection : correction);
    if (getSelectedItem().examples) actions.stepExample(1);
    else if (!selectNextUnjudged()) lockSelectedItem();
  },
  clearTriple() {
    const row = getCurrentRow();
    if (row !== undefined) clearVerdict(getTripleSubject(row), () => getTripleVerdict(row, listState.view === VIEWS.sample), getTriple(row).workspaceVerdict);
  },
  clearGroup() {
    if (getSelectedItem()?.subject) clearVerdict(getSelectedItem().subject);
  },
  judgeExample(exampleIndex, verdict) {
    listState.exampleIndex = exampleIndex;
    actions.judgeTriple(verdict);
  },
  judgeGroup(verdict) {
    const subject = getSelectedItem()?.subject;
    if (!subject) return;
    recordVerdict([subject], verdict);
    if (!selectNextUnjudged()) lockedSubjects.add(subject.key);
  },
  acceptCompetitors() {
    const { row, competitors } = getSelectedItem() ?? {};
    if (!competitors?.length) return;
    recordVerdict([row, ...competitors].map((member) => getTripleSubject(member)), "true");
    if (!selectNextUnjudged()) lockSelectedItem();
  },
  applyRepair(index) {
    const repair = getSelectedItem()?.repairs?.[index];
    if (repair) actions.judgeTriple("false", repair.action === "delete" ? null : getIds(repair.parts));
  },
  editCorrection() {
    if (getCurrentRow() !== undefined) openCorrectionDialog(getTripleSubject(getCurrentRow()));
  },
  stepExample(offset) {
    if (listState.exampleIndex + offset >= getSelectedItem().examples.length) lockSelectedItem();
    else {
      listState.exampleIndex = Math.max(listState.exampleIndex + offset, 0);
      lockedSubjects.clear();
    }
    updateDetail();
    $("#detail [aria-current=true]")?.scrollIntoView({ block: "nearest" });
  },
  stepTriple(offset) {
    if (getSelectedItem()?.examples?.length) actions.stepExample(offset);
    else actions.stepItem(offset);
  },
  stepItem(offset) {
    if (listState.itemIndex + offset < listState.items.length) selectItem(listState.itemIndex + offset);
    else lockSelectedItem();
  },
  focusSearch() {
    const field = $("#filters input");
    if (field.hidden) return showStatus("A random sample has no search. Keys here give verdicts.");
    $("#list-view").classList.remove("detail-open"); // on a narrow page, the details hide the field
    field.focus();
    field.select();
  },
  openGroup(view, groupsById, field) {
    const groupId = listState.view === VIEWS.suspects && getSelectedItem() && getTriple(getSelectedItem().row)[field];
    if (groupsById.has(groupId)) location.hash = new URLSearchParams({ view, item: groupId });
  },
  undoVerdict() {
    const step = popUndoStep();
    if (!step) return;
    const warning = "The undone verdict is already in a saved file. If that file was reviewed, give the earlier verdict again.";
    showStatus("Undone: ", renderSubject(step.previousEntries[0][0]), step.isSuperseded && span("note", warning));
    if (step.position.hash !== location.hash) {
      history.replaceState(null, "", step.position.hash);
      applyRoute();
    }
    if (!$("#list-view").hidden) selectItem(listState.itemIndex, step.position.exampleIndex);
    updatePage();
  },
  saveVerdicts() {
    if (!localVerdicts.size) return showStatus("There is no verdict to save yet.");
    const fileName = `verdicts-${new Date().toISOString().replace(/\D/g, "").slice(0, 14).replace(/^\d{8}/, "$&-")}.csv`;
    const file = new Blob([formatVerdictsCsv()], { type: "text/csv" });
    element("a", { href: URL.createObjectURL(file), download: fileName }).click();
    if (!data.isServed) localVerdicts.forEach(markSaved); // or else they are still sent to the server
    $("#file-name").textContent = fileName;
    showStatus(`Saved ${formatCount(localVerdicts.size, "verdict")}. Next: `, element("code", {}, $("#verdicts pre").textContent));
    updatePage();
  },
};
