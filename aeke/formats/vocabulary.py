"""Derive types, names and ontology rules from RDF, RDFS and OWL terms."""

import pyarrow as pa
import pyarrow.compute as pc

from aeke.formats.job import ReadTables

PREFIXES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "rdfs": "http://www.w3.org/2000/01/rdf-schema#",
    "owl": "http://www.w3.org/2002/07/owl#",
    "xsd": "http://www.w3.org/2001/XMLSchema#",
    "skos": "http://www.w3.org/2004/02/skos/core#",
    "foaf": "http://xmlns.com/foaf/0.1/",
    "schema": "http://schema.org/",
    "sdo": "https://schema.org/",
}

RULE_OF_RELATION = {
    "rdfs:domain": "domain",
    "rdfs:range": "range",
    "rdfs:subClassOf": "subclass",
    "rdfs:subPropertyOf": "subproperty",
    "owl:inverseOf": "inverse",
    "owl:disjointWith": "exclusive_types",
    "owl:propertyDisjointWith": "exclusive_relations",
    "owl:sameAs": "same_entity",
    "owl:equivalentClass": "equivalent_types",
    "owl:equivalentProperty": "equivalent_relations",
}
LABEL_RULE = "label"  # a pseudo-rule, whose row gives an ontology term its label
RULE_OF_EQUIVALENCE = {"equivalent_types": "subclass", "equivalent_relations": "subproperty"}
RULE_OF_TYPE = {"owl:FunctionalProperty": "functional", "owl:AsymmetricProperty": "antisymmetric"}

# These give a name where rdfs:label does not, and remain attributes.
NAME_PROPERTIES = ("skos:prefLabel", "schema:name", "sdo:name", "foaf:name")

# The standard term for each Wikidata property of a KGTK file.
WIKIDATA = {"P31": "rdf:type", "P279": "rdfs:subClassOf", "P1647": "rdfs:subPropertyOf"}


def list_spellings(*terms: str) -> list[str]:
    """Return each of `terms` as a prefixed name, an IRI, and an IRI in angle brackets."""
    iris = [PREFIXES[prefix] + name for prefix, name in (term.split(":") for term in terms)]
    return [*terms, *iris, *(f"<{iri}>" for iri in iris)]


def match_terms(values: pa.ChunkedArray, *terms: str) -> pa.ChunkedArray:
    return pc.is_in(values, pa.array(list_spellings(*terms)))


def derive_types_and_rules(links: pa.Table) -> ReadTables:
    """Return the type statements and ontology rules that `links` imply."""
    links = links.select(["head", "relation", "tail"])
    links = links.filter(match_terms(links["relation"], "rdf:type", *RULE_OF_RELATION))
    if not links:
        return {}
    typed = links.filter(match_terms(links["relation"], "rdf:type"))
    rules = []
    for term, rule in RULE_OF_RELATION.items():
        rows = links.filter(match_terms(links["relation"], term))
        rules.append([pa.repeat(rule, len(rows)), rows["head"], rows["tail"]])
    for term, rule in RULE_OF_TYPE.items():
        rows = typed.filter(match_terms(typed["tail"], term))
        rules.append([pa.repeat(rule, len(rows)), rows["head"], pa.nulls(len(rows), pa.string())])
    symmetric = typed.filter(match_terms(typed["tail"], "owl:SymmetricProperty"))["head"]
    rules.append([pa.repeat("inverse", len(symmetric)), symmetric, symmetric])
    return {
        "type_statements": pa.table({"entity": typed["head"], "type": typed["tail"]}),
        "ontology": pa.concat_tables(pa.table(r, ["rule", "subject", "object"]) for r in rules),
    }


def convert_labels_to_rules(names: pa.Table) -> pa.Table:
    """Return the name statements of an ontology's terms as rows of the table `ontology`."""
    columns = pa.repeat(LABEL_RULE, len(names)), names["id"], names["label"]
    return pa.table([*columns], ["rule", "subject", "object"])


def rank_labels(
    ids: pa.ChunkedArray, labels: pa.ChunkedArray, languages: pa.ChunkedArray, tier: int = 0
) -> pa.Table:
    """Return `labels`, ranked: English, untagged or `mul`, regional English, then any other.

    Labels of `tier` 1 rank below those of tier 0, except for those in another language. Rank 0 is
    reserved for a file of names.
    """
    tags = pc.ascii_lower(languages.fill_null(""))
    tests = pc.equal(tags, "en"), pc.is_in(tags, pa.array(["", "mul"])), pc.starts_with(tags, "en-")
    ranks = [rank + 3 * tier for rank in (1, 2, 3)] + [7 + tier]
    rank = pc.case_when(pc.make_struct(*tests, field_names="abc"), *ranks)
    return pa.table({"id": ids, "label": labels, "rank": rank}).filter(pc.not_equal(labels, ""))


def classify_literals(literals: pa.Table, label_attribute: str = "rdfs:label") -> ReadTables:
    """Split rows of entity, attribute, value, datatype and language into names and attributes."""
    attributes = literals["attribute"]
    is_label = pc.or_(match_terms(attributes, "rdfs:label"), pc.equal(attributes, label_attribute))
    tiers = literals.filter(is_label), literals.filter(match_terms(attributes, *NAME_PROPERTIES))
    return {
        "attribute_statements": literals.drop_columns("language").filter(pc.invert(is_label)),
        "name_statements": pa.concat_tables(
            rank_labels(rows["entity"], rows["value"], rows["language"], tier)
            for tier, rows in enumerate(tiers)
        ),
    }
