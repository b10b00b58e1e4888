// An SVG diagram of a suspect's evidence, laid out like a sequence diagram. The head and the tail each
// have a vertical lifeline, and each related triple is a horizontal arrow. Other entities are boxes
// between the lifelines, so that no arrows cross.

const ROLE_LABELS = { against: "Against it", for: "For it", context: "Other facts" };
const ROW_HEIGHT = 30;
const BOX_HEIGHT = 24;
const LIFELINE_MARGIN = 14;
// The left and right bounds of entity boxes, as fractions of the width.
const CENTER_BOUNDS = [0.35, 0.65];
const SIDE_BOUNDS = [[0.25, 0.48], [0.52, 0.75]];
const measuringContext = document.createElement("canvas").getContext("2d");

function svgElement(tag, attributes, ...children) {
  return initializeNode(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function measureText(text, fontWeight = 400) {
  measuringContext.font = `${fontWeight} 12px ${getComputedStyle(document.body).fontFamily}`;
  return measuringContext.measureText(text).width;
}

// Long names often share a prefix, so the ellipsis goes in the middle.
function truncateToWidth(text, maxWidth, fontWeight) {
  const characters = [...text];
  let truncated = text;
  for (let length = Math.min(characters.length - 1, 100); length > 2 && measureText(truncated, fontWeight) > maxWidth; length--) {
    const prefixLength = Math.floor(length / 3);
    truncated = `${characters.slice(0, prefixLength).join("")}…${characters.slice(prefixLength - length).join("")}`;
  }
  return truncated;
}

function renderLabel(text, x, y, maxWidth, fontWeight) {
  const attributes = { x, y, "text-anchor": "middle", "font-weight": fontWeight };
  return svgElement("text", attributes, truncateToWidth(text, maxWidth, fontWeight), svgElement("title", {}, text));
}

function renderEntityBox(name, left, right, y, rowCount = 1, fontWeight = undefined) {
  const height = BOX_HEIGHT + (rowCount - 1) * ROW_HEIGHT;
  return svgElement(
    "g",
    { class: fontWeight ? "entity endpoint" : "entity" },
    svgElement("rect", { x: left, y: y - BOX_HEIGHT / 2, width: right - left, height, rx: 6 }),
    renderLabel(name, (left + right) / 2, y - BOX_HEIGHT / 2 + height / 2 + 4, right - left - 12, fontWeight),
  );
}

function renderArrow({ role, relation }, fromX, toX, y) {
  const arrowheadOffset = Math.sign(fromX - toX) * 7;
  return svgElement(
    "g",
    { class: `edge ${role}` },
    svgElement("path", { class: "edge-line", d: `M${fromX} ${y}H${toX + arrowheadOffset}` }),
    svgElement("path", { d: `M${toX} ${y}l${arrowheadOffset} -4v8z` }),
    renderLabel(getDisplayName(data.relations[relation]), (fromX + toX) / 2, y - 6, Math.abs(toX - fromX) - 14),
  );
}

// Return each of the suspect's related triples once, with the first role that lists it.
function getEvidenceEdges(suspect) {
  const roleByRow = new Map();
  const rowsByRole = { against: [...(suspect.competitors ?? []), ...(suspect.against ?? [])], for: suspect.for, context: suspect.context };
  for (const [role, rows] of Object.entries(rowsByRole)) {
    for (const row of rows ?? []) if (!roleByRow.has(row)) roleByRow.set(row, role);
  }
  const edges = [...roleByRow].map(([row, role]) => ({ ...getTriple(row), role }));
  // The list may be truncated within a two-hop path, and one hop alone supports nothing.
  const { head, tail } = getTriple(suspect.row);
  const getIntermediate = (edge) => [edge.head, edge.tail].find((entity) => entity !== head && entity !== tail);
  const isIncompletePath = (edge) => getIntermediate(edge) !== undefined && !edges.some((other) => other !== edge && getIntermediate(other) === getIntermediate(edge));
  return edges.map((edge) => (edge.role === "for" && isIncompletePath(edge) ? { ...edge, role: "context" } : edge));
}

// Return the edges between the two `endpoints`, and the others by neighbour and by side (0 is the head).
function groupEdges(endpoints, edges) {
  const directEdges = [];
  const edgesByNeighbor = new Map();
  for (const edge of edges) {
    const side = endpoints.findIndex((endpoint) => endpoint === edge.head || endpoint === edge.tail);
    if (side < 0) continue;
    const isOutgoing = edge.head === endpoints[side];
    const neighbor = isOutgoing ? edge.tail : edge.head;
    if (neighbor === endpoints[1 - side]) directEdges.push({ ...edge, isOutgoing });
    else edgesByNeighbor.set(neighbor, edgesByNeighbor.get(neighbor) ?? [[], []]).get(neighbor)[side].push({ ...edge, isOutgoing });
  }
  return { directEdges, edgesByNeighbor };
}

function renderDiagram(suspect, width) {
  const triple = getTriple(suspect.row);
  const [headName, , tailName] = getDisplayNames(triple.parts);
  const { directEdges, edgesByNeighbor } = groupEdges([triple.head, triple.tail], getEvidenceEdges(suspect));
  const lifelineX = [LIFELINE_MARGIN, width - LIFELINE_MARGIN];
  const top = BOX_HEIGHT / 2 + 8;
  const lifelineEndY = [top, top];
  const nodes = [];
  let lastRowY = [top + 8, top + 8]; // by side

  function addArrow(edge, side, x, y) {
    nodes.push(edge.isOutgoing ? renderArrow(edge, lifelineX[side], x, y) : renderArrow(edge, x, lifelineX[side], y));
    lifelineEndY[side] = y;
  }

  for (const edge of directEdges) {
    lastRowY = lastRowY.map((y) => y + ROW_HEIGHT);
    lifelineEndY[1] = lastRowY[0];
    addArrow(edge, 0, lifelineX[1], lastRowY[0]);
  }
  const neighbors = [...edgesByNeighbor].map(([entity, edgesBySide]) => ({ name: getDisplayName(data.entities[entity]), edgesBySide }));
  const isShared = ({ edgesBySide }) => edgesBySide.every((edges) => edges.length);
  const getLabels = ({ name, edgesBySide }) => [name, ...edgesBySide.flat().map(({ relation }) => getDisplayName(data.relations[relation]))];
  const fitsQuarterWidth = (text) => measureText(text) < width / 4 - 2 * LIFELINE_MARGIN;
  // If all labels are short, each side gets its own column of neighbours, which halves the height.
  const hasTwoColumns = neighbors.every((neighbor) => isShared(neighbor) || getLabels(neighbor).every(fitsQuarterWidth));
  if (hasTwoColumns) neighbors.sort((a, b) => isShared(b) - isShared(a));
  for (const { name, edgesBySide } of neighbors) {
    const occupiedSides = [0, 1].filter((side) => !hasTwoColumns || edgesBySide[side].length);
    const bounds = (occupiedSides.length === 2 ? CENTER_BOUNDS : SIDE_BOUNDS[occupiedSides[0]]).map((fraction) => fraction * width);
    const minWidth = hasTwoColumns ? 0 : measureText(name) + 16;
    // A long name may extend towards a side that has no arrow.
    if (!edgesBySide[1].length) bounds[1] = Math.min(Math.max(bounds[1], bounds[0] + minWidth), lifelineX[1] - 8);
    if (!edgesBySide[0].length) bounds[0] = Math.max(Math.min(bounds[0], bounds[1] - minWidth), lifelineX[0] + 8);
    const y = lastRowY[occupiedSides[0]];
    const rowCount = Math.max(...edgesBySide.map((edges) => edges.length));
    edgesBySide.forEach((edges, side) => edges.forEach((edge, index) => addArrow(edge, side, bounds[side], y + (index + 1) * ROW_HEIGHT)));
    nodes.push(renderEntityBox(name, ...bounds, y + ROW_HEIGHT, rowCount));
    for (const side of occupiedSides) lastRowY[side] = y + rowCount * ROW_HEIGHT;
  }

  const [headWidth, tailWidth] = [headName, tailName].map((name) => Math.min(Math.max(measureText(name, 600) + 20, 40), width * 0.35));
  return svgElement(
    "svg",
    { class: "diagram", width, height: Math.max(...lastRowY) + BOX_HEIGHT / 2 + 2, role: "img", "aria-label": "The triples around this one, which are listed below" },
    lifelineX.map((x, side) => svgElement("path", { class: "lifeline", d: `M${x} ${top}V${lifelineEndY[side]}` })),
    nodes,
    renderArrow({ ...triple, role: "suspect" }, headWidth, width - tailWidth, top),
    renderEntityBox(headName, 1, headWidth, top, 1, 600),
    renderEntityBox(tailName, width - tailWidth, width - 1, top, 1, 600),
  );
}
