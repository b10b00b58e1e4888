"""The column names that each field is recognised by, and the matching of names to fields."""

import re
from collections.abc import Sequence
from functools import lru_cache

from aeke.formats.extracted import TEXT_ID_NAMES, TEXT_NAMES
from aeke.store.schemas import TRIPLE_COLUMNS

OPTIONAL_VERDICT_FIELDS = (
    "scope correct_head correct_relation correct_tail reviewer time triple_key version_key"
)

# The required and the optional fields of each kind of table, in their default order.
FIELDS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "triples": (TRIPLE_COLUMNS, ("confidence", "source")),
    "labels": ((*TRIPLE_COLUMNS, "verdict"), tuple(OPTIONAL_VERDICT_FIELDS.split())),
    "attributes": (("entity", "attribute"), ("value", "datatype")),
    "types": (("entity", "type"), ()),
    "names": (("id", "label"), ()),
    "ontology": (("rule", "subject", "object"), ("confidence",)),
    "documents": (("document", "text"), ()),
    "binary rule": (("subject", "object"), ()),
    "unary rule": (("subject",), ()),
}

# A complete header overrides single aliases: KGX has a `relation` beside its `predicate`.
TRIPLE_HEADERS = ["head relation tail", "subject predicate object", "node1 label node2"]
LETTER_HEADERS = ["s p o", "h r t"]
# Used only if the ends have no other names.
FALLBACK_HEADERS = [
    *("item property value", "subjekt prädikat objekt", "sujet prédicat objet"),
    *("sujeto predicado objeto", "sujeito predicado objeto", "soggetto predicato oggetto"),
    *("субъект предикат объект", "头实体 关系 尾实体", "实体1 关系 实体2", "主語 述語 目的語"),
]

# Pairs of head and tail column names, in order of preference. The last few can also name a
# statement's source or its validity interval.
_PAIRS = (
    "head/tail subject/object node1/node2 source/target source/destination source/dest src/dst"
    " src/dest subj/obj sub/obj entity1/entity2 e1/e2 headid/tailid headname/tailname"
    " headentity/tailentity subjectid/objectid subjecturi/objecturi sourceid/targetid srcid/dstid"
    " startid/endid fromid/toid sourcenode/targetnode startnode/endnode fromnode/tonode"
    " xindex/yindex from/to start/end"
)
ENDS = [pair.split("/") for pair in _PAIRS.split()]
_AMBIGUOUS = ["source", "from", "start"]  # alone, each is the head only if nothing else can be

_NODE = "entity id node subject head node1 item entityid nodeid uri iri qid curie"
_TERM = "relation property predicate type class category entity"
ALIASES = {  # in order of preference
    "head": " ".join([*(head for head, _ in ENDS if head not in _AMBIGUOUS), *_AMBIGUOUS]),
    "relation": "relation predicate relationship rel pred property relationid relationname"
    " relationtype relationshiptype reltype predicateid predicateuri edgetype edgelabel edge type"
    " label labele metaedge interaction",
    "tail": " ".join(tail for _, tail in ENDS),
    "confidence": "confidence conf confidencescore probability prob",
    "source": "source primaryknowledgesource provenance providedby graph",
    "verdict": "verdict label truth correct istrue iscorrect valid isvalid",
    "scope": "scope",
    **{f"correct_{part}": f"correct{part} corrected{part}" for part in TRIPLE_COLUMNS},
    "reviewer": "reviewer reviewedby curator",
    "time": "time timestamp reviewedat",
    "triple_key": "triplekey",
    "version_key": "versionkey",
    "entity": _NODE,
    "attribute": "attribute attr attributename attrname property key predicate relation",
    "value": "value attributevalue attrvalue literal object tail",
    "datatype": "datatype",
    "type": "type types class category label labels",
    "id": f"{_NODE} relation",
    "label": "label name title",
    "document": " ".join(["id", *TEXT_ID_NAMES, "document", "source", "title"]),
    "text": " ".join(TEXT_NAMES),
    "rule": "rule",
    "subject": f"subject child subclass subproperty {_TERM}",
    "object": f"object parent superclass superproperty domain range inverse {_TERM}",
}

# The reserved column names of Neo4j and Gremlin, which take precedence over any property.
_SPACE = r"(\(.*\))?(\{.*\})?(_\d+)?"  # a repeated name has a suffix
_PROPERTY = r"[^\t,;|]*"  # no separator, or a whole unsplit header could match
MARKER_PATTERNS = {
    "head": re.compile(rf"_start|~from|{_PROPERTY}:START_ID{_SPACE}", re.IGNORECASE),
    "relation": re.compile(rf"_type|~label|{_PROPERTY}:TYPE|type\(\w+\)", re.IGNORECASE),
    "tail": re.compile(rf"_end|~to|{_PROPERTY}:END_ID{_SPACE}", re.IGNORECASE),
    "entity": re.compile(rf"~id|{_PROPERTY}:ID{_SPACE}", re.IGNORECASE),
}
QUALIFIER_COLUMN = re.compile(r"\w+_qualifier|qualified_predicate|qualifiers")  # in KGX


@lru_cache(maxsize=4096)
def normalize_name(name: str) -> str:
    """Return `name` in lower case, without punctuation or a Neo4j or RecBole type suffix."""
    return re.sub(r":(float|double|string|token)$|[\W_]", "", name.lower())


def get_default_name(index: int) -> str:
    return f"column_{index + 1}"


def match_fields(names: list[str], kind: str, chosen: dict[str, str]) -> dict[str, str]:
    required, optional = FIELDS[kind]
    known = {normalize_name(name): name for name in reversed(names) if name not in chosen.values()}
    if "head" in required:
        if {"head", "tail"} <= set(marked := match_markers(names)):
            chosen = marked | chosen
        elif marked.get("relation", "").lower().startswith("type(") and len(names) == 3:
            head, tail = (name for name in names if name != marked["relation"])
            chosen = {"head": head, "relation": marked["relation"], "tail": tail} | chosen
        chosen = _match_whole_header(TRIPLE_HEADERS + LETTER_HEADERS, known) | chosen
        if not {"head", "tail"} & set(chosen):
            chosen = chosen | _match_ends(names, known)
        if "tail" not in chosen:
            chosen = _match_whole_header(FALLBACK_HEADERS, known) | chosen
    fields = dict(chosen)
    for field in (*required, *optional):
        matches = (known.get(alias) for alias in ALIASES[field].split())
        free = [name for name in matches if name and name not in fields.values()]
        if free:
            fields.setdefault(field, free[0])
    return {field: fields[field] for field in (*required, *optional) if fields.get(field)}


def _match_whole_header(headers: list[str], known: dict[str, str]) -> dict[str, str]:
    """Map head, relation and tail to columns by the first of `headers` that is all in `known`."""
    words = next((words for words in map(str.split, headers) if known.keys() >= {*words}), [])
    return {field: known[word] for field, word in zip(TRIPLE_COLUMNS, words, strict=False)}


def _match_ends(names: list[str], known: dict[str, str]) -> dict[str, str]:
    """Return the head and tail columns among `names`, if they match a pair in ENDS."""
    for head, tail in ENDS:
        if head in known and tail in known:
            # In `head, relation, target, source` the last column is where the row came from.
            before = set(map(normalize_name, names[: names.index(known[head])]))
            if head not in _AMBIGUOUS or before.isdisjoint(("head", "subject", "node1")):
                return {"head": known[head], "tail": known[tail]}
    return {}


def match_markers(names: list[str]) -> dict[str, str]:
    return {
        field: name
        for field in MARKER_PATTERNS
        for name in names
        if MARKER_PATTERNS[field].fullmatch(name)
    }


def make_distinct(cells: Sequence[str]) -> list[str]:
    names: dict[str, None] = {}
    for index, cell in enumerate(cells):
        name = cell.strip() or get_default_name(index)
        while name in names:
            name += f"_{index + 1}"
        names[name] = None
    return list(names)
