"""Validate the graph against a user's SHACL Core shapes, with pySHACL."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from aeke.errors import InputError, require
from aeke.graph.dictionaries import take_dictionary_entries
from aeke.graph.stored import StoredGraph
from aeke.ontology.constraints import UserConstraint, Violations
from aeke.ontology.shacl_export import ID_NAMESPACE, VOCABULARY, to_iri
from aeke.store.schemas import ID, TEXT, TRIPLE_COLUMNS

try:
    import pyshacl
    from pyshacl.errors import ReportableRuntimeError
    from rdflib import RDF, RDFS, SH, XSD, BNode, Graph, Literal, Namespace, URIRef
except ImportError:
    raise InputError("SHACL shapes need pySHACL. Run: pip install '.[shacl]'") from None

AEKE = Namespace(VOCABULARY)
# These run code or queries, which could reach the network.
EXTENSIONS = ("sparql", "js", "rule", "target", "parameter", "expression")
# A result of these components applies to all the values together, and has no sh:value.
COUNT_COMPONENTS = SH.MaxCountConstraintComponent, SH.QualifiedMaxCountConstraintComponent
# The datatype of an attribute value that declares none.
DATATYPES = {
    r"[-+]?\d+": XSD.integer,
    r"[-+]?\d*\.\d+": XSD.decimal,
    r"\d{4}-\d\d-\d\d": XSD.date,
    "true|false": XSD.boolean,
}
RESULTS = pa.schema(dict.fromkeys(TRIPLE_COLUMNS, TEXT) | {"group": ID})


def split_shapes(text: str, file_name: str) -> list[tuple[str, str]]:
    """Validate Turtle `text`. Return the text and the status of each exported constraint in it."""
    shapes, exported = _parse_shapes(text, file_name)
    targets = (SH.targetClass, SH.targetNode, SH.targetSubjectsOf, SH.targetObjectsOf)
    has_target = (
        any((None, p, None) in shapes for p in targets) or (None, None, RDFS.Class) in shapes
    )
    require(
        has_target or bool(exported),
        f"{file_name} has no shape with a target, such as sh:targetClass or sh:targetSubjectsOf.",
    )
    _run_validator(Graph(), shapes, file_name)
    return exported


def _parse_shapes(text: str, file_name: str) -> tuple[Graph, list[tuple[str, str]]]:
    try:
        shapes = Graph().parse(data=text, format="turtle", publicID=f"{VOCABULARY}shapes/")
    except (SyntaxError, ValueError, AssertionError, IndexError) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{file_name} is not valid Turtle: {cause}") from None
    exported = []
    for shape, constraint in list(shapes.subject_objects(AEKE.constraint)):
        is_off = (shape, SH.deactivated, Literal(True)) in shapes
        status = "off" if is_off else str(shapes.value(shape, AEKE.status) or "hard")
        exported.append((str(constraint), status))
        shapes -= shapes.cbd(shape)
    for name in EXTENSIONS:
        require(
            (None, URIRef(f"{SH._NS}{name}"), None) not in shapes,
            f"{file_name} uses sh:{name}, which is not in SHACL Core. Write that as SQL.",
        )
    return shapes, sorted(exported)


def _run_validator(data: Graph, shapes: Graph, file_name: str) -> Graph:
    try:
        report = pyshacl.validate(data, shacl_graph=shapes)[1]
    except (ReportableRuntimeError, re.error) as error:
        report = error
    require(isinstance(report, Graph), f"{file_name} has an invalid shape: {report}")
    return report


def validate_shapes(constraint: UserConstraint, graph: StoredGraph) -> list[Violations]:
    """Return the violations of each shape and constraint component that has any."""
    shapes, _ = _parse_shapes(constraint.text, constraint.file_name)
    if not len(shapes):
        return []
    data, ids = _build_data_graph(graph, shapes)
    report = _run_validator(data, shapes, constraint.file_name)
    groups: dict[tuple[str, str], set[tuple[tuple[Any, ...], ...]]] = defaultdict(set)
    for result in report.objects(None, SH.result):
        shape, component = (
            report.value(result, p) for p in (SH.sourceShape, SH.sourceConstraintComponent)
        )
        component_name = str(component).partition("#")[2].removesuffix("ConstraintComponent")
        path = shapes.value(shape, SH.path)
        subject = (
            _format_path(shapes, path)
            if isinstance(shape, BNode) and path
            else _format_shape(shapes, shape)
        )
        rule = f"{subject} sh:{component_name[0].lower()}{component_name[1:]}"
        description = str(shapes.value(shape, SH.message) or f"The shape {rule} holds")
        triples = _list_triples(data, report, result)
        rows = (tuple(term and ids.get(term, str(term)) for term in triple) for triple in triples)
        groups[f"shacl({constraint.file_name}: {rule})", description].add(tuple(sorted(rows)))
    violations = []
    for (key, description), members in sorted(groups.items()):
        ordered = enumerate(sorted(members, key=str))
        records = [(*row, number) for number, group in ordered for row in group]
        table = pa.table(list(zip(*records, strict=True)), schema=RESULTS)
        violations.append(Violations(key, description, table))
    return violations


def _format_shape(shapes: Graph, shape: Any) -> str:
    """A blank node's label differs between runs, so such a shape is named by its targets."""
    if not isinstance(shape, BNode):
        return _format_path(shapes, shape)
    targets = (
        o for p, o in shapes.predicate_objects(shape) if str(p).startswith(f"{SH._NS}target")
    )
    return " ".join(sorted(_format_path(shapes, target) for target in targets))


def _format_path(shapes: Graph, path: Any) -> str:
    if not isinstance(path, BNode):
        return str(path).removeprefix(ID_NAMESPACE)
    if (path, RDF.first, None) in shapes:
        return "/".join(_format_path(shapes, step) for step in shapes.items(path))
    steps = shapes.predicate_objects(path)
    return " ".join(
        f"{str(p).partition('#')[2]}({_format_path(shapes, step)})" for p, step in steps
    )


def _list_triples(data: Graph, report: Graph, result: Any) -> list[tuple[Any, Any, Any]]:
    """Return the triples that a result is about, or else its focus node alone."""
    focus, path, value = (report.value(result, p) for p in (SH.focusNode, SH.resultPath, SH.value))
    inverse = report.value(path, SH.inversePath) if isinstance(path, BNode) else None
    names_values = value is not None or any(
        (result, SH.sourceConstraintComponent, component) in report
        for component in COUNT_COMPONENTS
    )
    pattern = (value, inverse, focus) if inverse else (focus, path, value)
    triples = [*data.triples(pattern)] if names_values and path is not None else []
    return triples or [(focus, None, None)]


def _build_data_graph(graph: StoredGraph, shapes: Graph) -> tuple[Graph, dict[Any, str]]:
    """Return the statements that `shapes` can depend on, and the id of each of their nodes."""
    is_closed = (None, SH.closed, None) in shapes
    mentioned = set(map(str, shapes.objects()))
    data, ids = Graph(), {}

    def to_node(name: str) -> Any:
        node = BNode(name[2:]) if name.startswith("_:") else URIRef(to_iri(name))
        ids[node] = name
        return node

    def read_rows(table: str, **dictionaries: str) -> Iterator[dict[str, Any]]:
        rows = graph.load_table(table)
        for column, dictionary in dictionaries.items():
            entries = graph.load_table(dictionary).select(["name"])
            if column in ("relation", "attribute") and not is_closed:
                is_used = [to_iri(name) in mentioned for name in entries["name"].to_pylist()]
                rows = rows.filter(pa.array(is_used, pa.bool_()).take(rows[column]))
            names = take_dictionary_entries(entries, rows[column].to_numpy())["name"]
            rows = rows.set_column(rows.column_names.index(column), column, names)
        return (row for batch in rows.to_batches(1 << 16) for row in batch.to_pylist())

    for row in read_rows("triples", relation="relations", head="entities", tail="entities"):
        data.add((to_node(row["head"]), to_node(row["relation"]), to_node(row["tail"])))
    for row in read_rows("attributes", attribute="attribute_names", entity="entities"):
        literal = _to_literal(row["value"] or "", row["datatype"])
        data.add((to_node(row["entity"]), to_node(row["attribute"]), literal))
    for row in read_rows("types", type="type_names", entity="entities"):
        data.add((to_node(row["entity"]), RDF.type, to_node(row["type"])))
    if str(RDFS.label) in mentioned:
        for row in graph.load_table("entities").filter(pc.field("label").is_valid()).to_pylist():
            data.add((to_node(row["name"]), RDFS.label, Literal(row["label"])))
    for shard in graph.manifest.iter_shards("ontology"):
        for row in shard.filter(pc.field("rule") == "subclass").to_pylist():
            data.add((to_node(row["subject"]), RDFS.subClassOf, to_node(row["object"])))
    return data, ids


def _to_literal(value: str, datatype: str | None) -> Literal:
    if datatype is None:
        datatype = next((iri for p, iri in DATATYPES.items() if re.fullmatch(p, value)), None)
    if datatype == str(RDF.langString):  # the tag is not stored
        return Literal(value, lang="und")
    is_plain = datatype in (None, str(XSD.string))
    return Literal(value, datatype=None if is_plain else datatype, normalize=False)
